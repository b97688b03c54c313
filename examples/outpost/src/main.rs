//! The `outpost` command.

#![forbid(unsafe_code)]

fn main() -> bevy_app::AppExit {
    outpost::cli::run()
}
