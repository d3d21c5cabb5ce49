//! Names the package that provides a missing module.

/// Each line has a module, and then its package if that has another name.
const KNOWN_PACKAGES: &str = include_str!("known_packages.txt");
/// Stands for the package of a standard module.
const STANDARD_LIBRARY: &str = "-";
/// A longer name is not repeated in advice.
const MAX_NAME_BYTES: usize = 64;

/// Tells a person how to get the top-level `module`.
///
/// Anyone can register a name that a model has made up, and an installed package is trusted. So a guess says that it is one.
pub fn install_advice(module: &str) -> String {
    let could_be_package = module.len() <= MAX_NAME_BYTES
        && module.starts_with(|first: char| first.is_ascii_alphabetic())
        && module.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match package_of(module) {
        Some(STANDARD_LIBRARY) => "it is a standard module that this Python lacks".to_owned(),
        Some(package) => format!("install it with `anvil env add {package}`"),
        None if could_be_package => format!(
            "check which package provides it, since the name may differ; if that is {module}, run `anvil env add {module}`"
        ),
        None => "find the package that provides it, and run `anvil env add PACKAGE`".to_owned(),
    }
}

fn package_of(module: &str) -> Option<&'static str> {
    let entries = KNOWN_PACKAGES.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut pairs = entries.map(|line| line.split_once(' ').unwrap_or((line, line)));
    pairs.find(|(name, _)| *name == module).map(|(_, package)| package)
}
