//! Numbers as they are written, with every digit kept. As floats, two long ids could compare equal.

/// The relative difference that counts as rounding noise. Spreadsheet programs show 15 digits, and each rounds the rest
/// in its own way when it saves.
const FLOAT_NOISE: f64 = 5e-15;
/// Thousands separators, besides the point or comma that is not the decimal mark.
const THOUSANDS_SEPARATORS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

#[derive(Debug)]
pub struct Number {
    pub float: f64,
    /// The significant digits, with no zero at either end.
    digits: String,
    /// The power of ten of the last significant digit.
    exponent: i32,
    /// The number of decimal places as written, including trailing zeros.
    pub decimals: i32,
    pub leading_zeros: usize,
    pub is_scientific: bool,
}

impl Number {
    /// Parses text such as `-1,234.50`, `(320.10)`, `320.10-` or `1.2E+5`. `None` if the text is not a number.
    pub fn parse(text: &str, has_decimal_comma: bool) -> Option<Self> {
        let marked = || text.strip_suffix('-').or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
        let unsigned = text.strip_prefix(['-', '−']).or_else(marked).unwrap_or(text);
        let (decimal_mark, other_mark) = if has_decimal_comma { (',', '.') } else { ('.', ',') };
        if !unsigned.starts_with(|first: char| first.is_ascii_digit() || first == decimal_mark) {
            return None;
        }
        let (mantissa, power) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let power = i32::from(power.parse::<i16>().ok()?);
        let (whole, fraction) = mantissa.split_once(decimal_mark).unwrap_or((mantissa, ""));
        let mut digits = without_separators(whole, other_mark, mantissa.len())?;
        let leading_zeros = digits.len() - digits.trim_start_matches('0').len().max(1).min(digits.len());
        digits.push_str(fraction);
        if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
            return None;
        }
        let decimals = fraction.len() as i32 - power;
        let significant = digits.trim_matches('0');
        let trailing_zeros = digits.len() - digits.trim_end_matches('0').len();
        let exponent = if significant.is_empty() { 0 } else { trailing_zeros as i32 - decimals };
        // Rust parses a plain number directly. Any other is first rewritten from its digits and exponent.
        let magnitude: f64 = mantissa
            .parse()
            .ok()
            .filter(|_| power == 0 && !has_decimal_comma)
            .or_else(|| format!("0{significant}e{exponent}").parse().ok())?;
        let float = if unsigned.len() < text.len() && magnitude != 0.0 { -magnitude } else { magnitude };
        let digits = significant.to_owned();
        let is_scientific = mantissa.len() < unsigned.len();
        float.is_finite().then_some(Self { float, digits, exponent, decimals, leading_zeros, is_scientific })
    }

    /// Whether `text` is a code such as `1E3`, which only happens to spell a number. A program that writes a number
    /// in scientific notation gives it a decimal mark or a signed exponent.
    pub fn is_code(&self, text: &str) -> bool {
        self.is_scientific && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
    }

    /// The number of decimal places, without trailing zeros: 1 for 2.50, and -2 for 300. `None` for zero.
    pub fn places(&self) -> Option<i32> {
        (!self.digits.is_empty()).then_some(-self.exponent)
    }

    fn is_whole(&self) -> bool {
        self.exponent >= 0
    }

    pub fn equals(&self, other: &Self) -> bool {
        (self.float, &self.digits, self.exponent) == (other.float, &other.digits, other.exponent)
    }

    /// True if the two differ only by the noise in a float's last digits, as 0.3 and 0.30000000000000004 do.
    pub fn nearly_equals(&self, other: &Self) -> bool {
        let has_noise = |number: &Self| !number.is_whole() && (16..=17).contains(&number.digits.len());
        (has_noise(self) || has_noise(other))
            && self.digits.len().max(other.digits.len()) <= 17
            && (self.float - other.float).abs() <= self.float.abs() * FLOAT_NOISE
    }

    /// A key for hashing. Numbers that are nearly equal almost always have the same key.
    pub fn hash_key(&self) -> (u64, &str) {
        if self.is_whole() { (self.float.to_bits(), &self.digits) } else { ((self.float.to_bits() + 128) >> 8, "") }
    }

    /// True if `new` is this number rounded to fewer decimal places.
    pub fn is_rounded_to(&self, new: &Self) -> bool {
        let half_step = 10f64.powi(-new.decimals.max(0)) / 2.0;
        !self.is_whole() && -self.exponent > new.decimals && (self.float - new.float).abs() <= half_step * 1.000_001
    }

    /// True if `new` is what remains of this number after it was stored as a float, shown in scientific notation, or
    /// cut by three or more decimal places.
    pub fn loses_precision_in(&self, new: &Self) -> bool {
        let distance = (self.float - new.float).abs();
        let length = self.digits.len();
        let is_shorter = new.digits.len() < length;
        let is_nearest_float = || format!("{:.0}", self.float.abs()).trim_end_matches('0') == new.digits;
        let went_through_float =
            length > 15 && distance <= self.float.abs() * 1e-14 && (is_shorter || is_nearest_float());
        let became_scientific = new.is_scientific && is_shorter && distance <= 10f64.powi(new.exponent) / 1.999;
        went_through_float || became_scientific || (self.is_rounded_to(new) && -self.exponent - new.decimals >= 3)
    }
}

/// Removes the thousands separators from a number's whole part. `None` if they do not split it into groups of three.
fn without_separators(whole: &str, separator: char, capacity: usize) -> Option<String> {
    let mut digits = String::with_capacity(capacity);
    for (index, group) in whole.split(|next| next == separator || THOUSANDS_SEPARATORS.contains(&next)).enumerate() {
        let is_first_of_several = index == 0 && group.len() < whole.len();
        if (index > 0 && group.len() != 3) || (is_first_of_several && (group.len() > 3 || group < "1")) {
            return None;
        }
        digits.push_str(group);
    }
    Some(digits)
}
