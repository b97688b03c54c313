#![no_main]

everstate_fuzz::target!(everstate_fuzz::browser::webtransport::TARGET);
