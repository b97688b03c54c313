//! The account that the server runs as. PostgreSQL refuses root, so root's tests use `nobody`.

use std::{path::Path, process::Command, sync::LazyLock};

/// The user and the group to change to.
static UNPRIVILEGED: LazyLock<Option<[u32; 2]>> =
    LazyLock::new(|| (id(&["-u"]) == 0).then(|| ["-u", "-g"].map(|which| id(&[which, "nobody"]))));

fn id(arguments: &[&str]) -> u32 {
    let output = Command::new("id").args(arguments).output().expect("id runs");
    String::from_utf8_lossy(&output.stdout).trim().parse().expect("id prints a number")
}

/// Whether the tests run as root.
pub fn is_root() -> bool {
    UNPRIVILEGED.is_some()
}

/// Makes a command run as the account, in its own process group so that Ctrl-C does not reach it.
#[cfg_attr(not(unix), allow(unused_variables))]
pub(crate) fn apply(command: &mut Command) {
    #[cfg(unix)]
    {
        use std::os::unix::process::CommandExt;

        command.process_group(0);
        if let Some([user, group]) = *UNPRIVILEGED {
            command.uid(user).gid(group);
        }
    }
}

/// Makes the account the owner of a file or a folder, and removes everyone else's access.
#[cfg_attr(not(unix), allow(unused_variables))]
pub(crate) fn give(path: &Path) {
    #[cfg(unix)]
    {
        use std::{fs, os::unix::fs::PermissionsExt};

        let mode = if path.is_dir() { 0o700 } else { 0o600 };
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        if let Some([user, group]) = *UNPRIVILEGED {
            std::os::unix::fs::chown(path, Some(user), Some(group)).unwrap();
        }
    }
}
