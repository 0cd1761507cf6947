//! Sizes as people read them.

/// `512.0MiB`, `1.5GiB`.
pub fn display(bytes: u64) -> String {
    match bytes as f64 / f64::from(1 << 20) {
        mebibytes @ ..1024.0 => format!("{mebibytes:.1}MiB"),
        mebibytes => format!("{:.1}GiB", mebibytes / 1024.0),
    }
}
