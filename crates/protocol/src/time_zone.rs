//! Names a time zone, for a request's `time_zone`.

/// This process's zone. Empty if it has no name.
pub fn own_time_zone() -> String {
    std::env::var("TZ").ok().or_else(system_time_zone).unwrap_or_default()
}

/// The zone that a process has without TZ. `jiff` could name it too, but first lists every zone, which is slow.
pub fn system_time_zone() -> Option<String> {
    Some(std::fs::read_link("/etc/localtime").ok()?.to_str()?.rsplit_once("/zoneinfo/")?.1.to_owned())
}
