"""Drops a discontinued product and raises the other prices by 5%. The data beside this script is made up."""

import openpyxl

book = openpyxl.load_workbook("prices.xlsx")
sheet = book["Prices"]

sheet.delete_rows(next(cell.row for cell in sheet["A"] if cell.value == "Tongs"))
for product, _, price in sheet.iter_rows(min_row=2, max_col=3):
    if product.value != "Total":
        price.value = round(price.value * 1.05, 2)

book.save("prices.xlsx")
