//! A cell's formatting, described in words. Two styles are compared by their descriptions.

use calamine::{BorderStyle, Color, FillPattern, HorizontalAlignment, TextRotation, VerticalAlignment};

const ASPECTS: [&str; 6] = ["number format", "font", "fill", "border", "alignment", "protection"];

/// One description for each of `ASPECTS`, in that order.
#[derive(PartialEq)]
pub struct Style([String; 6]);

/// A subset of `ASPECTS`, with one bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StyleAspects(u8);

impl Style {
    pub fn number_format(&self) -> &str {
        &self.0[0]
    }

    /// The aspects in which the two styles differ, if there are any.
    pub fn differences(&self, other: &Self) -> Option<StyleAspects> {
        let differing = (0..ASPECTS.len()).filter(|&aspect| self.0[aspect] != other.0[aspect]);
        let bits = differing.map(|aspect| 1 << aspect).sum();
        (bits != 0).then_some(StyleAspects(bits))
    }

    /// Describes some aspects of this style, such as "Calibri 11 bold; no fill".
    pub fn describe(&self, aspects: StyleAspects) -> String {
        aspects.indexes().map(|aspect| self.0[aspect].as_str()).collect::<Vec<_>>().join("; ")
    }
}

impl StyleAspects {
    /// The aspects' names, such as "font, fill".
    pub fn names(self) -> String {
        self.indexes().map(|aspect| ASPECTS[aspect]).collect::<Vec<_>>().join(", ")
    }

    fn indexes(self) -> impl Iterator<Item = usize> {
        (0..ASPECTS.len()).filter(move |aspect| self.0 & (1 << aspect) != 0)
    }
}

impl From<&calamine::Style> for Style {
    fn from(style: &calamine::Style) -> Self {
        // LibreOffice escapes dashes that need no escape.
        let number_format = style.number_format.as_ref().map(|format| format.format_code.replace("\\-", "-"));
        let number_format = number_format.filter(|code| !code.eq_ignore_ascii_case("general"));
        let protection = style.protection.iter().flat_map(|protection| {
            [word_if(!protection.locked, "unlocked"), word_if(protection.hidden, "formula hidden")]
        });
        Self([
            join([number_format], "General"),
            font(&style.font.clone().unwrap_or_default()),
            fill(&style.fill.clone().unwrap_or_default()),
            borders(&style.borders.clone().unwrap_or_default()),
            alignment(&style.alignment.clone().unwrap_or_default()),
            join(protection, "locked"),
        ])
    }
}

fn font(font: &calamine::Font) -> String {
    let words = [
        font.name.clone(),
        font.size.map(|size| size.to_string()),
        word_if(font.is_bold(), "bold"),
        word_if(font.is_italic(), "italic"),
        font.has_underline().then(|| format!("{} underline", variant_name(&font.underline))),
        word_if(font.has_strikethrough(), "struck through"),
        font.color.filter(|color| !color.is_black()).map(hex),
    ];
    join(words, "default font")
}

fn fill(fill: &calamine::Fill) -> String {
    let background = fill.background_color.filter(|_| fill.pattern != FillPattern::Solid);
    let words = [Some(variant_name(&fill.pattern)), fill.foreground_color.map(hex), background.map(hex)];
    join(words.into_iter().filter(|_| fill.is_visible()), "no fill")
}

fn borders(borders: &calamine::Borders) -> String {
    let calamine::Borders { left, right, top, bottom, diagonal_down, diagonal_up, .. } = borders;
    let sides = ["left", "right", "top", "bottom", "falling", "rising"];
    let lines = sides.into_iter().zip([left, right, top, bottom, diagonal_down, diagonal_up]);
    let words = lines.filter(|(_, line)| line.style != BorderStyle::None).flat_map(|(side, line)| {
        [Some(format!("{} {side}", variant_name(&line.style))), line.color.filter(|color| !color.is_black()).map(hex)]
    });
    join(words, "no border")
}

fn alignment(alignment: &calamine::Alignment) -> String {
    let words = [
        (alignment.horizontal != HorizontalAlignment::General).then(|| variant_name(&alignment.horizontal)),
        (alignment.vertical != VerticalAlignment::Bottom)
            .then(|| format!("vertical {}", variant_name(&alignment.vertical))),
        (!matches!(alignment.text_rotation, TextRotation::None | TextRotation::Degrees(0)))
            .then(|| variant_name(&alignment.text_rotation)),
        alignment.indent.filter(|indent| *indent > 0).map(|indent| format!("indent {indent}")),
        word_if(alignment.wrap_text, "wrapped"),
        word_if(alignment.shrink_to_fit, "shrunk"),
    ];
    join(words, "default alignment")
}

fn word_if(applies: bool, word: &str) -> Option<String> {
    applies.then(|| word.to_owned())
}

fn variant_name(variant: &impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

fn hex(Color { red, green, blue, .. }: Color) -> String {
    format!("#{red:02X}{green:02X}{blue:02X}")
}

fn join(words: impl IntoIterator<Item = Option<String>>, if_empty: &str) -> String {
    let words: Vec<_> = words.into_iter().flatten().collect();
    if words.is_empty() { if_empty.to_owned() } else { words.join(" ") }
}
