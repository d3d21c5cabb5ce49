//! Gives code the caller's time zone. The daemon may have been started in another, or may be on another file system.

use std::collections::BTreeMap;

const VARIABLE: &str = "TZ";

/// Leaves a zone that the request has named.
pub fn add_to(mut env: BTreeMap<String, String>) -> BTreeMap<String, String> {
    // `jiff` could name the zone too, but it first lists every zone, which takes as long as a short run.
    let of_system =
        || Some(std::fs::read_link("/etc/localtime").ok()?.to_str()?.rsplit_once("/zoneinfo/")?.1.to_owned());
    if let Some(zone) = std::env::var(VARIABLE).ok().or_else(of_system) {
        env.entry(VARIABLE.to_owned()).or_insert(zone);
    }
    env
}
