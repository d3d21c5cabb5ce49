//! What the targets in `fuzz/` call. Each takes any bytes, and panics if a rule does not hold for them.

pub use crate::{egress::fuzz::hosts, execution::fuzz::control, server::fuzz::authority};

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    #[test]
    fn the_rules_hold_for_the_seeds_and_for_all_that_fuzzing_has_found() {
        for (name, target) in [("authority", authority as fn(&[u8])), ("control", control), ("hosts", hosts)] {
            let seeds =
                fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds").join(name)).unwrap();
            assert!(seeds.map(|seed| target(&fs::read(seed.unwrap().path()).unwrap())).count() > 0);
        }
    }
}
