//! A cell's format, in words.

use calamine::{BorderStyle, Color, FillPattern, HorizontalAlignment, TextRotation, VerticalAlignment};

const ASPECTS: [&str; 6] = ["number format", "font", "fill", "border", "alignment", "protection"];

/// In the order of `ASPECTS`.
#[derive(PartialEq)]
pub struct Style([String; 6]);

impl Style {
    pub fn number_format(&self) -> &str {
        &self.0[0]
    }

    /// A bit for each aspect that differs.
    pub fn differences(&self, other: &Self) -> u8 {
        (0..ASPECTS.len()).filter(|&aspect| self.0[aspect] != other.0[aspect]).map(|aspect| 1 << aspect).sum()
    }

    pub fn describe(&self, aspects: u8) -> String {
        chosen(aspects).map(|aspect| self.0[aspect].as_str()).collect::<Vec<_>>().join("; ")
    }
}

pub fn aspect_names(aspects: u8) -> String {
    chosen(aspects).map(|aspect| ASPECTS[aspect]).collect::<Vec<_>>().join(", ")
}

fn chosen(aspects: u8) -> impl Iterator<Item = usize> {
    (0..ASPECTS.len()).filter(move |aspect| aspects & (1 << aspect) != 0)
}

impl From<&calamine::Style> for Style {
    fn from(style: &calamine::Style) -> Self {
        // LibreOffice escapes dashes that need no escape.
        let number_format = style.number_format.as_ref().map(|format| format.format_code.replace("\\-", "-"));
        let number_format = number_format.filter(|code| !code.eq_ignore_ascii_case("general"));
        let protection = style
            .protection
            .iter()
            .flat_map(|protection| [word(!protection.locked, "unlocked"), word(protection.hidden, "formula hidden")]);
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
        word(font.is_bold(), "bold"),
        word(font.is_italic(), "italic"),
        font.has_underline().then(|| format!("{} underline", name(&font.underline))),
        word(font.has_strikethrough(), "struck through"),
        font.color.filter(|color| !color.is_black()).map(hex),
    ];
    join(words, "default font")
}

fn fill(fill: &calamine::Fill) -> String {
    let background = fill.background_color.filter(|_| fill.pattern != FillPattern::Solid);
    let words = [Some(name(&fill.pattern)), fill.foreground_color.map(hex), background.map(hex)];
    join(words.into_iter().filter(|_| fill.is_visible()), "no fill")
}

fn borders(borders: &calamine::Borders) -> String {
    let calamine::Borders { left, right, top, bottom, diagonal_down, diagonal_up, .. } = borders;
    let sides = ["left", "right", "top", "bottom", "falling", "rising"];
    let lines = sides.into_iter().zip([left, right, top, bottom, diagonal_down, diagonal_up]);
    let words = lines.filter(|(_, line)| line.style != BorderStyle::None).flat_map(|(side, line)| {
        [Some(format!("{} {side}", name(&line.style))), line.color.filter(|color| !color.is_black()).map(hex)]
    });
    join(words, "no border")
}

fn alignment(alignment: &calamine::Alignment) -> String {
    let words = [
        (alignment.horizontal != HorizontalAlignment::General).then(|| name(&alignment.horizontal)),
        (alignment.vertical != VerticalAlignment::Bottom).then(|| format!("vertical {}", name(&alignment.vertical))),
        (!matches!(alignment.text_rotation, TextRotation::None | TextRotation::Degrees(0)))
            .then(|| name(&alignment.text_rotation)),
        alignment.indent.filter(|indent| *indent > 0).map(|indent| format!("indent {indent}")),
        word(alignment.wrap_text, "wrapped"),
        word(alignment.shrink_to_fit, "shrunk"),
    ];
    join(words, "default alignment")
}

fn word(applies: bool, word: &str) -> Option<String> {
    applies.then(|| word.to_owned())
}

fn name(variant: &impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

fn hex(Color { red, green, blue, .. }: Color) -> String {
    format!("#{red:02X}{green:02X}{blue:02X}")
}

fn join(words: impl IntoIterator<Item = Option<String>>, otherwise: &str) -> String {
    let words: Vec<_> = words.into_iter().flatten().collect();
    if words.is_empty() { otherwise.to_owned() } else { words.join(" ") }
}
