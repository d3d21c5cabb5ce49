//! A cell's formatting, described in words. Two styles are compared by their descriptions.

use std::sync::Arc;

use super::Element;

const ASPECTS: [&str; 7] = ["number format", "font", "fill", "border", "alignment", "protection", "style"];

/// What a number format shows a number as.
#[derive(Clone, Copy, PartialEq)]
pub enum NumberKind {
    Number,
    /// Also a time of day.
    Date,
    Duration,
}

#[derive(Clone)]
pub struct Style {
    /// One description for each of `ASPECTS`, in that order.
    pub aspects: [String; ASPECTS.len()],
    pub number_kind: NumberKind,
    /// It sets nothing: it has the first font, fill and border of its file, and no more.
    pub is_unset: bool,
}

/// A subset of `ASPECTS`, with one bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StyleAspects(u8);

impl Style {
    pub fn number_format(&self) -> &str {
        &self.aspects[0]
    }

    /// The aspects in which the two styles differ, if there are any.
    pub fn differences(&self, other: &Self) -> Option<StyleAspects> {
        let differing = (0..ASPECTS.len()).filter(|&aspect| self.aspects[aspect] != other.aspects[aspect]);
        let bits = differing.map(|aspect| 1 << aspect).sum();
        (bits != 0).then_some(StyleAspects(bits))
    }

    /// Describes some aspects of this style, such as "Calibri 11 bold; no fill".
    pub fn describe(&self, aspects: StyleAspects) -> String {
        aspects.indexes().map(|aspect| self.aspects[aspect].as_str()).collect::<Vec<_>>().join("; ")
    }

    /// The style as the content of a part, such as a whole column's format.
    pub fn to_element(&self) -> Arc<Element> {
        Element::leaf("format", ASPECTS.into_iter().map(str::to_owned).zip(self.aspects.clone()).collect())
    }
}

impl StyleAspects {
    pub const NUMBER_FORMAT: Self = Self(1);
    pub const FONT: Self = Self(1 << 1);
    pub const FILL: Self = Self(1 << 2);
    pub const BORDER: Self = Self(1 << 3);
    pub const ALIGNMENT: Self = Self(1 << 4);
    pub const PROTECTION: Self = Self(1 << 5);
    pub const NAMED_STYLE: Self = Self(1 << 6);

    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// `None` if no aspect is in both.
    pub fn intersection(self, other: Self) -> Option<Self> {
        self.without(Self(!other.0))
    }

    /// `None` if no aspect is left.
    pub fn without(self, other: Self) -> Option<Self> {
        Some(Self(self.0 & !other.0)).filter(|rest| rest.0 != 0)
    }

    /// The aspects' names, such as "font, fill".
    pub fn names(self) -> String {
        self.indexes().map(|aspect| ASPECTS[aspect]).collect::<Vec<_>>().join(", ")
    }

    fn indexes(self) -> impl Iterator<Item = usize> {
        (0..ASPECTS.len()).filter(move |aspect| self.0 & (1 << aspect) != 0)
    }
}
