//! Keeps a file that someone else has created from other users.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;

/// Gives a regular file mode 0600. A pipe, a device and another user's file are left as they are.
pub fn make_private(file: &File) {
    if file.metadata().is_ok_and(|metadata| metadata.is_file()) {
        let _ = file.set_permissions(Permissions::from_mode(0o600));
    }
}
