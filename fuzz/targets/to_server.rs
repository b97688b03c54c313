#![no_main]

everstate_fuzz::target!(everstate_fuzz::packets::to_server::TARGET);
