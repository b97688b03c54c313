//! Everstate's sample game. Settlers haul a million coins between chests and carts, players take and
//! give, and no crash makes or loses one.
//!
//! | Module | Contains |
//! |---|---|
//! | [`game`] | The state and the rules, which are the same on a server, a host and a client. **Start here.** |
//! | [`cli`] | The command line, and the life of a world from opening to closing |
//! | [`view`] | What a player sees |
//! | [`bot`] | A player that plays by itself |
//! | [`text`] | Text that is safe to show |

#![forbid(unsafe_code)]

pub mod bot;
pub mod cli;
pub mod game;
pub mod text;
pub mod view;
