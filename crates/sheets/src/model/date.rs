//! Dates as people write them: `2025-04-03`, `03/04/2025`, `3.4.25 14:30`, `3 Apr 2025` or `April 3, 2025`.

use jiff::civil::{self, Date, DateTime, Time};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// Excel reads a two-digit year below this as 20xx, and any other as 19xx.
const CENTURY_PIVOT: i16 = 30;

/// How to read a date such as `03/04/2025`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl DateOrder {
    pub fn name(self) -> &'static str {
        match self {
            Self::DayFirst => "day first",
            Self::MonthFirst => "month first",
        }
    }
}

/// A date with each reading that its text allows. At least one is set.
#[derive(Clone, Copy)]
pub struct WrittenDate {
    day_first: Option<DateTime>,
    month_first: Option<DateTime>,
}

impl WrittenDate {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if !(6..=40).contains(&text.len()) {
            return None;
        }
        let mut rest = text;
        let [(first, first_gap), (second, second_gap), (third, _)] = [(); 3].map(|()| take_field(&mut rest));
        // Without this, `1.5-2024` and `12 10 25` would be dates.
        let is_numeric = first_gap == second_gap && matches!(first_gap, "/" | "." | "-" | ". ");
        let readings = match (month_named(first), month_named(second)) {
            (Some(month), _) => [date(third, month, second); 2],
            (_, Some(month)) if first.len() == 4 => [date(first, month, third); 2],
            (_, Some(month)) => [date(third, month, first); 2],
            _ if !is_numeric => return None,
            _ if first.len() == 4 => [date(first, second.parse().ok()?, third); 2],
            // Whoever writes dates with points puts the day first.
            _ if first_gap.starts_with('.') => [date(third, second.parse().ok()?, first), None],
            _ => [date(third, second.parse().ok()?, first), date(third, first.parse().ok()?, second)],
        };
        let time = parse_time(rest)?;
        let [day_first, month_first] = readings.map(|date| date.map(|date| date.to_datetime(time)));
        day_first.or(month_first).map(|_| Self { day_first, month_first })
    }

    /// The date, read in `order` if its text allows both.
    pub fn read(self, order: DateOrder) -> Option<DateTime> {
        match order {
            DateOrder::DayFirst => self.day_first.or(self.month_first),
            DateOrder::MonthFirst => self.month_first.or(self.day_first),
        }
    }

    /// The order that the text proves, as `25/04/2025` does.
    pub fn proven_order(self) -> Option<DateOrder> {
        match (self.day_first, self.month_first) {
            (_, None) => Some(DateOrder::DayFirst),
            (None, _) => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    /// Whether the two readings are different days.
    pub fn is_ambiguous(self) -> bool {
        self.proven_order().is_none() && self.universal().is_none()
    }

    /// The date, if the text is read the same with either order.
    pub fn universal(self) -> Option<DateTime> {
        self.day_first.filter(|_| self.day_first == self.month_first)
    }

    /// Days since a workbook's epoch, with the day read first.
    pub fn serial(self, is_1904: bool) -> Option<f64> {
        let epoch = if is_1904 { civil::date(1904, 1, 1) } else { civil::date(1899, 12, 30) };
        Some(self.read(DateOrder::DayFirst)?.duration_since(epoch.into()).as_secs_f64() / 86_400.0)
    }

    /// A key for hashing that is the same for both readings.
    pub fn hash_key(self) -> Option<(i16, i8, i8, Time)> {
        let date = self.read(DateOrder::DayFirst)?;
        Some((date.year(), date.month().min(date.day()), date.month().max(date.day()), date.time()))
    }
}

/// Takes a run of digits or of letters from the start of `rest`, and the separators that follow it.
fn take_field<'a>(rest: &mut &'a str) -> (&'a str, &'a str) {
    let is_digits = rest.starts_with(|first: char| first.is_ascii_digit());
    let is_inside = |byte: &u8| if is_digits { byte.is_ascii_digit() } else { byte.is_ascii_alphabetic() };
    let (field, after) = rest.split_at(rest.bytes().take_while(is_inside).count());
    let gap;
    (gap, *rest) = after.split_at(after.bytes().take_while(|byte| b"/.-, ".contains(byte)).count());
    (field, gap)
}

/// The number of a month from its English name, which may be cut to three or more letters.
fn month_named(word: &str) -> Option<i8> {
    let is_start = |month: &&str| month.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    let may_be_name = word.len() >= 3 && word.starts_with(|first: char| first.is_ascii_alphabetic());
    may_be_name.then(|| MONTHS.iter().position(is_start)).flatten().map(|index| index as i8 + 1)
}

fn date(year: &str, month: i8, day: &str) -> Option<Date> {
    let year = match (year.len(), year.parse().ok()?) {
        (4, year) => year,
        (2, year) => year + if year < CENTURY_PIVOT { 2000 } else { 1900 },
        _ => return None,
    };
    Date::new(year, month, day.parse().ok()?).ok()
}

/// Parses `14:30`, `T14:30:05.250` or `2:30 PM`. No text is midnight.
fn parse_time(text: &str) -> Option<Time> {
    if text.is_empty() {
        return Some(Time::midnight());
    }
    let text = text.strip_prefix('T').unwrap_or(text);
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
    formats.into_iter().find_map(|format| Time::strptime(format, text).ok())
}
