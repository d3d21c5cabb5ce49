//! Finds formulas that Excel will not accept, and formulas that reach outside the workbook.
//!
//! A library writes any text that begins with `=` as a formula, without checking it. The formula engine's parser cannot
//! be the judge, because it also rejects valid formulas that it does not implement.

use super::tokens::{Token, TokenKind, function_name, tokens};
use crate::wording::{counted, quoted};

const MAX_CHARACTERS: usize = 8192;

/// The functions that a file must write with `_xlfn.` in front: all that are newer than Excel 2007.
const PREFIXED: &str = "ACOT ACOTH AGGREGATE ARABIC ARRAYTOTEXT BASE BETA.DIST BETA.INV BINOM.DIST BINOM.DIST.RANGE \
    BINOM.INV BITAND BITLSHIFT BITOR BITRSHIFT BITXOR BYCOL BYROW CEILING.MATH CEILING.PRECISE CHISQ.DIST \
    CHISQ.DIST.RT CHISQ.INV CHISQ.INV.RT CHISQ.TEST CHOOSECOLS CHOOSEROWS COMBINA CONCAT CONFIDENCE.NORM CONFIDENCE.T \
    COT COTH COVARIANCE.P COVARIANCE.S CSC CSCH DAYS DECIMAL DROP ENCODEURL ERF.PRECISE ERFC.PRECISE EXPAND EXPON.DIST \
    F.DIST F.DIST.RT F.INV F.INV.RT F.TEST FILTER FILTERXML FLOOR.MATH FLOOR.PRECISE FORECAST.ETS FORECAST.LINEAR \
    FORMULATEXT GAMMA GAMMA.DIST GAMMA.INV GAUSS GROUPBY HSTACK HYPGEOM.DIST IFNA IFS IMAGE ISFORMULA ISOMITTED \
    ISOWEEKNUM LAMBDA LET LOGNORM.DIST LOGNORM.INV MAKEARRAY MAP MAXIFS MINIFS MODE.MULT MODE.SNGL MUNIT NEGBINOM.DIST \
    NORM.DIST NORM.INV NORM.S.DIST NORM.S.INV NUMBERVALUE PDURATION PERCENTILE.EXC PERCENTILE.INC PERCENTOF \
    PERCENTRANK.EXC PERCENTRANK.INC PERMUTATIONA PHI PIVOTBY POISSON.DIST QUARTILE.EXC QUARTILE.INC RANDARRAY RANK.AVG \
    RANK.EQ REDUCE REGEXEXTRACT REGEXREPLACE REGEXTEST RRI SCAN SEC SECH SEQUENCE SHEET SHEETS SKEW.P SORT SORTBY \
    STDEV.P STDEV.S SWITCH T.DIST T.DIST.2T T.DIST.RT T.INV T.INV.2T T.TEST TAKE TEXTAFTER TEXTBEFORE TEXTJOIN \
    TEXTSPLIT TOCOL TOROW TRIMRANGE UNICHAR UNICODE UNIQUE VALUETOTEXT VAR.P VAR.S VSTACK WEBSERVICE WEIBULL.DIST \
    WRAPCOLS WRAPROWS XLOOKUP XMATCH XOR Z.TEST";

/// The least and the most arguments that some common functions take.
fn argument_counts(function: &str) -> (usize, usize) {
    match function {
        "TODAY" | "NOW" | "NA" | "PI" | "RAND" => (0, 0),
        "ABS" | "INT" | "SQRT" | "LEN" | "TRIM" | "UPPER" | "LOWER" | "PROPER" | "VALUE" | "NOT" | "YEAR" | "MONTH"
        | "DAY" | "ISBLANK" | "ISNUMBER" | "ISERROR" => (1, 1),
        "LEFT" | "RIGHT" => (1, 2),
        "SUM" | "AVERAGE" | "MIN" | "MAX" | "COUNT" | "COUNTA" | "AND" | "OR" => (1, 255),
        "ROUND" | "ROUNDUP" | "ROUNDDOWN" | "IFERROR" | "COUNTIF" | "TEXT" | "MOD" | "EDATE" | "EOMONTH" => (2, 2),
        "IF" | "SUMIF" | "AVERAGEIF" | "MATCH" => (2, 3),
        "INDEX" => (2, 4),
        "MID" | "DATE" => (3, 3),
        "VLOOKUP" | "HLOOKUP" | "SUBSTITUTE" => (3, 4),
        "XLOOKUP" => (3, 6),
        "SUMIFS" | "AVERAGEIFS" => (3, 255),
        _ => (0, 255),
    }
}

/// Whether a file must write this function with `_xlfn.` in front, and does not.
pub fn lacks_prefix(function: &str) -> bool {
    PREFIXED.split(' ').any(|name| name.eq_ignore_ascii_case(function))
}

/// A `(` or a `{` that has not been closed yet.
struct Opening<'a> {
    closer: &'static str,
    /// Empty unless this is a function's argument list.
    function: &'a str,
    commas: usize,
}

/// If Excel will not accept `formula`, a phrase that says why. `has_sheet` tells whether a sheet's name exists.
pub fn why_broken(formula: &str, has_sheet: impl Fn(&str) -> bool) -> Option<String> {
    if formula.chars().count() > MAX_CHARACTERS {
        return Some(format!("it is longer than {MAX_CHARACTERS} characters"));
    }
    let tokens: Vec<_> = tokens(formula).collect();
    why_ungrammatical(&tokens).or_else(|| {
        tokens.iter().find_map(|token| match &token.kind {
            TokenKind::Function if lacks_prefix(token.text) => {
                Some(format!("a file must write {0} as _xlfn.{0}, or Excel shows #NAME?", token.text))
            }
            TokenKind::Reference(reference) if !reference.is_in_other_workbook() => {
                let missing = reference.sheet.as_ref()?.split(':').find(|name| *name != "#REF" && !has_sheet(name))?;
                Some(format!("there is no sheet {}", quoted(missing)))
            }
            _ => None,
        })
    })
}

fn why_ungrammatical(tokens: &[Token]) -> Option<String> {
    let mut openings = Vec::<Opening>::new();
    let start = Token { kind: TokenKind::Symbol, text: "" };
    let mut previous = &start;
    let mut is_after_space = false;
    for token in tokens {
        if token.text.trim_ascii().is_empty() {
            is_after_space = true;
            continue;
        }
        let is_after_value = ends_value(previous);
        let is_argument_missing =
            matches!(previous.text, "(" | ",") && openings.last().is_some_and(|opening| !opening.function.is_empty());
        let fits = match (&token.kind, token.text) {
            (TokenKind::Unclosed, _) => return Some("a quote or a bracket is not closed".to_owned()),
            (TokenKind::Symbol, "(" | "{") => {
                let function = if previous.kind == TokenKind::Function { previous.text } else { "" };
                openings.push(Opening { closer: if token.text == "(" { ")" } else { "}" }, function, commas: 0 });
                // `LAMBDA(x, x)(1)` calls what the first parentheses give.
                !is_after_value || previous.text == ")" || is_after_space
            }
            (TokenKind::Symbol, ")" | "}") => {
                let Some(Opening { function, commas, .. }) = openings.pop().filter(|last| last.closer == token.text)
                else {
                    return Some("its parentheses do not match".to_owned());
                };
                let count = if previous.text == "(" { 0 } else { commas + 1 };
                let (least, most) = argument_counts(&function_name(function));
                if !(least..=most).contains(&count) {
                    return Some(format!("{function} cannot take {}", counted(count as u64, "argument")));
                }
                is_after_value || is_argument_missing
            }
            (TokenKind::Symbol, ",") => {
                let is_inside = openings.last_mut().map(|opening| opening.commas += 1).is_some();
                is_inside && (is_after_value || is_argument_missing)
            }
            (TokenKind::Symbol, ";") if openings.last().is_none_or(|opening| opening.closer != "}") => {
                return Some("a file must separate arguments with commas, in every language".to_owned());
            }
            (TokenKind::Symbol, "+" | "-") => true,
            (TokenKind::Symbol, "=") if matches!(previous.text, "<" | ">") => true,
            (TokenKind::Symbol, ">") if previous.text == "<" => true,
            (TokenKind::Symbol, symbol) => is_after_value && "*/^&=<>%:;|".contains(symbol),
            // A space between two references is the intersection operator.
            _ => !is_after_value || (is_after_space && may_be_reference(previous) && may_be_reference(token)),
        };
        if !fits {
            return Some(format!("{} is out of place", quoted(token.text)));
        }
        (previous, is_after_space) = (token, false);
    }
    if !openings.is_empty() {
        return Some("its parentheses do not match".to_owned());
    }
    (!ends_value(previous)).then(|| "it ends too early".to_owned())
}

fn ends_value(token: &Token) -> bool {
    token.kind != TokenKind::Function && (token.kind != TokenKind::Symbol || matches!(token.text, ")" | "}" | "%"))
}

fn may_be_reference(token: &Token) -> bool {
    !matches!(token.kind, TokenKind::Text | TokenKind::Constant) || token.text.contains("#REF!")
}

/// If `formula` starts a program or fetches data from outside the workbook, a phrase that says how.
pub fn outside_access(formula: &str) -> Option<&'static str> {
    tokens(formula).find_map(|token| match &token.kind {
        TokenKind::Symbol if token.text == "|" && formula.contains('!') => Some("starts another program (DDE)"),
        TokenKind::Reference(reference) if reference.is_in_other_workbook() => Some("reads another file"),
        TokenKind::Function => match function_name(token.text).as_str() {
            "DDE" | "CALL" | "EXEC" | "REGISTER" | "REGISTER.ID" | "RTD" => Some("starts another program"),
            "WEBSERVICE" | "IMAGE" => Some("fetches from the network"),
            _ => None,
        },
        _ => None,
    })
}
