#![no_main]

everstate_fuzz::target!(everstate_fuzz::mailbox::letters::TARGET);
