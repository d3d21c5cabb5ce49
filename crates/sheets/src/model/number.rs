//! Numbers as they are written, with every digit: a float would merge long ids.

/// Spreadsheet programs show 15 digits, and round the rest as they please when they save.
const UNSEEN: f64 = 5e-15;
const THOUSANDS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

#[derive(Debug)]
pub struct Number {
    pub float: f64,
    /// With no zero at either end.
    digits: String,
    /// The power of ten of the last digit.
    exponent: i32,
    /// As written, trailing zeros included.
    pub decimals: i32,
    pub leading_zeros: usize,
    pub is_scientific: bool,
}

impl Number {
    pub fn parse(text: &str, has_decimal_comma: bool) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (mark, other_mark) = if has_decimal_comma { (',', '.') } else { ('.', ',') };
        if !unsigned.starts_with(|first: char| first.is_ascii_digit() || first == mark) {
            return None;
        }
        let (mantissa, power) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let power = i32::from(power.parse::<i16>().ok()?);
        let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
        let mut digits = String::with_capacity(mantissa.len());
        for (index, group) in whole.split(|next| next == other_mark || THOUSANDS.contains(&next)).enumerate() {
            let is_first_of_several = index == 0 && group.len() < whole.len();
            if (index > 0 && group.len() != 3) || (is_first_of_several && (group.len() > 3 || group < "1")) {
                return None;
            }
            digits.push_str(group);
        }
        let leading_zeros = digits.len() - digits.trim_start_matches('0').len().max(1).min(digits.len());
        digits.push_str(fraction);
        if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
            return None;
        }
        let (decimals, significant) = (fraction.len() as i32 - power, digits.trim_matches('0'));
        let zeros = digits.len() - digits.trim_end_matches('0').len();
        let exponent = if significant.is_empty() { 0 } else { zeros as i32 - decimals };
        let size: f64 = mantissa
            .parse()
            .ok()
            .filter(|_| power == 0 && !has_decimal_comma)
            .or_else(|| format!("0{significant}e{exponent}").parse().ok())?;
        let float = if unsigned.len() < text.len() && size != 0.0 { -size } else { size };
        let (digits, is_scientific) = (significant.to_owned(), mantissa.len() < unsigned.len());
        float.is_finite().then_some(Self { float, digits, exponent, decimals, leading_zeros, is_scientific })
    }

    fn is_whole(&self) -> bool {
        self.exponent >= 0
    }

    pub fn equals(&self, other: &Self) -> bool {
        (self.float, &self.digits, self.exponent) == (other.float, &other.digits, other.exponent)
    }

    /// Equal but for a float's last digits.
    pub fn looks_like(&self, other: &Self) -> bool {
        let has_noise = |number: &Self| !number.is_whole() && (16..=17).contains(&number.digits.len());
        (has_noise(self) || has_noise(other))
            && self.digits.len().max(other.digits.len()) <= 17
            && (self.float - other.float).abs() <= self.float.abs() * UNSEEN
    }

    /// For hashing, so that numbers that look alike nearly always agree.
    pub fn key(&self) -> (u64, &str) {
        if self.is_whole() { (self.float.to_bits(), &self.digits) } else { ((self.float.to_bits() + 128) >> 8, "") }
    }

    pub fn is_rounded_to(&self, new: &Self) -> bool {
        let half_step = 10f64.powi(-new.decimals.max(0)) / 2.0;
        !self.is_whole() && -self.exponent > new.decimals && (self.float - new.float).abs() <= half_step * 1.000_001
    }

    /// True when `new` is what a float or a narrow column leaves of this number.
    pub fn loses_precision_in(&self, new: &Self) -> bool {
        let (distance, length) = ((self.float - new.float).abs(), self.digits.len());
        let is_shorter = new.digits.len() < length;
        let is_nearest_float = || format!("{:.0}", self.float.abs()).trim_end_matches('0') == new.digits;
        (length > 15 && distance <= self.float.abs() * 1e-14 && (is_shorter || is_nearest_float()))
            || (new.is_scientific && is_shorter && distance <= 10f64.powi(new.exponent) / 1.999)
            || (self.is_rounded_to(new) && -self.exponent - new.decimals >= 3)
    }
}
