//! The reasons why Anvil does not vouch for a formula's result.

use std::{fmt, rc::Rc};

use crate::{
    limits::{CALCULATION_TIMEOUT, MAX_FORMULAS},
    wording::{QUOTED_CHARACTERS, Thousands, excerpt},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    TooManyFormulas,
    OutOfTime,
    TooLarge,
    Circular,
    Unparsable,
    /// Holds the name of a function, or a phrase for some other feature.
    Unsupported(Rc<str>),
    /// The formula has no stored result to check, and the engine has not been checked on this function either.
    Unproven(Rc<str>),
    Disagrees,
    Volatile,
    OtherFile,
    Resized,
    Dependent,
}

impl Reason {
    pub fn unsupported(feature: &str) -> Self {
        Self::Unsupported(feature.into())
    }
}

/// Continues a sentence whose subject is one formula.
impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |name| excerpt(name, 0, QUOTED_CHARACTERS);
        formatter.write_str(&match self {
            Self::TooManyFormulas => format!("is past the limit of {} formulas", Thousands(MAX_FORMULAS as u64)),
            Self::OutOfTime => format!("is past the limit of {} s of calculation", CALCULATION_TIMEOUT.as_secs()),
            Self::TooLarge => "reads or builds too much data".to_owned(),
            Self::Circular => "is part of a circular reference".to_owned(),
            Self::Unparsable => "is written in a way that Anvil cannot read".to_owned(),
            Self::Unsupported(feature) => format!("uses {}, which Anvil cannot calculate", shown(feature)),
            Self::Unproven(function) => format!("uses {}, and has no stored result to check against", shown(function)),
            Self::Disagrees => "has a stored result that Anvil does not reproduce".to_owned(),
            Self::Volatile => "depends on the date or on chance".to_owned(),
            Self::OtherFile => "reads another file".to_owned(),
            Self::Resized => "fills a different number of cells than before".to_owned(),
            Self::Dependent => "depends on a formula that was not calculated".to_owned(),
        })
    }
}
