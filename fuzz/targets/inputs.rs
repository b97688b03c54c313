#![no_main]

everstate_fuzz::target!(everstate_fuzz::packets::inputs::TARGET);
