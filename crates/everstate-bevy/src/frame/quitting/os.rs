//! Listens for the operating system's requests to end the process.
//!
//! The standard library has no safe way to ask what a signal does now, to run code at `exit`, or to hear of a
//! console that closes. Each `unsafe` call here passes only a plain function or a pointer to a local.

#![allow(unsafe_code)]

use std::sync::Once;

use super::watch;

pub(super) fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if let Err(error) = platform::install() {
            tracing::error!("a request to quit will not save the world: {error}");
        }
    });
}

#[cfg(unix)]
mod platform {
    use std::{io, mem::MaybeUninit, ptr, thread, time::Duration};

    use libc::{SIG_DFL, SIG_IGN, SIGHUP, SIGINT, SIGTERM, c_int, sighandler_t};
    use signal_hook::{iterator::Signals, low_level::emulate_default_handler};

    use super::watch;

    /// How long a process has to end by itself once its worlds are saved.
    const EXIT_TIME: Duration = Duration::from_secs(5);

    pub(super) fn install() -> io::Result<()> {
        // SAFETY: `at_exit` takes nothing and does not unwind.
        unsafe { libc::atexit(at_exit) };
        let (mut wanted, mut fatal) = (Vec::new(), Vec::new());
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            let action = action_of(signal)?;
            // An ignored signal stays ignored, as under `nohup`.
            wanted.extend((action != SIG_IGN).then_some(signal));
            fatal.extend((action == SIG_DFL).then_some(signal));
        }
        // A handler that was already installed is called first.
        let mut signals = Signals::new(wanted)?;
        let listen = move || {
            for signal in &mut signals {
                // A game that handles a signal decides what it means.
                if !fatal.contains(&signal) {
                    watch::save_all();
                    continue;
                }
                if watch::quit_all() {
                    thread::sleep(EXIT_TIME);
                }
                let _ = emulate_default_handler(signal);
            }
        };
        thread::Builder::new().name("everstate-signals".into()).spawn(listen).map(drop)
    }

    fn action_of(signal: c_int) -> io::Result<sighandler_t> {
        let mut action = MaybeUninit::<libc::sigaction>::zeroed();
        // SAFETY: with no new action, the call only writes to `action`, for which all zeros are valid too.
        match unsafe { libc::sigaction(signal, ptr::null(), action.as_mut_ptr()) } {
            0 => Ok(unsafe { action.assume_init() }.sa_sigaction),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// The exiting thread has lost its thread-local values by now, so another thread does the work.
    extern "C" fn at_exit() {
        let _ = thread::Builder::new().spawn(watch::rescue_all).map(thread::JoinHandle::join);
    }
}

#[cfg(windows)]
mod platform {
    use std::io;

    use windows_sys::{
        Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler},
        core::BOOL,
    };

    use super::watch;

    pub(super) fn install() -> io::Result<()> {
        // SAFETY: `on_event` has the signature of a handler, and does not unwind.
        match unsafe { SetConsoleCtrlHandler(Some(on_event), 1) } {
            0 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// Runs on a thread of its own. Returning 0 passes the event on to the game's handlers, and then to the
    /// handler that ends the process.
    extern "system" fn on_event(event: u32) -> BOOL {
        match event {
            CTRL_C_EVENT | CTRL_BREAK_EVENT => watch::save_all(),
            _ => _ = watch::quit_all(),
        }
        0
    }
}
