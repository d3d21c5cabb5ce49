//! What the targets in `fuzz/` call. Each takes any bytes, and panics if a property does not hold for them.

pub use crate::{egress::fuzz::hosts, execution::fuzz::control, server::fuzz::authority};

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    #[test]
    fn every_property_holds_for_the_saved_fuzz_inputs() {
        for (name, target) in [("authority", authority as fn(&[u8])), ("control", control), ("hosts", hosts)] {
            let seeds =
                fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds").join(name)).unwrap();
            assert!(seeds.map(|seed| target(&fs::read(seed.unwrap().path()).unwrap())).count() > 0);
        }
    }
}
