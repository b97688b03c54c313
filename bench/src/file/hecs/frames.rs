//! A zstd stream of independent frames, so that the peer can use every core, as Everstate does.

use std::{
    io::{self, Write},
    num::NonZero,
    sync::{Mutex, mpsc},
    thread,
};

use zstd::{
    bulk::{Compressor, Decompressor},
    zstd_safe,
};

const LEVEL: i32 = 1;

/// The bytes in each frame but the last: several times the window of this level.
const FRAME: usize = 2 << 20;

/// Writes frames while later ones are being compressed.
pub(super) fn compress(bytes: &[u8], out: &mut impl Write) -> io::Result<()> {
    let cores = cores();
    thread::scope(|scope| {
        let mut queues = Vec::new();
        for core in 0..cores {
            let mut compressor = Compressor::new(LEVEL)?;
            let (sender, queue) = mpsc::sync_channel(2);
            let mut pieces = bytes.chunks(FRAME).skip(core).step_by(cores);
            scope.spawn(move || {
                pieces.try_for_each(|piece| sender.send(compressor.compress(piece)))
            });
            queues.push(queue);
        }
        let mut frames = queues.iter().cycle().map_while(|queue| queue.recv().ok());
        frames.try_for_each(|frame| out.write_all(&frame?))
    })
}

pub(super) fn decompress(mut stream: &[u8]) -> io::Result<Vec<u8>> {
    let (mut frames, mut size) = (Vec::new(), 0);
    while !stream.is_empty() {
        let damaged = || io::Error::other("a zstd frame is damaged");
        let length = zstd_safe::find_frame_compressed_size(stream).map_err(|_| damaged())?;
        size += zstd_safe::get_frame_content_size(stream).ok().flatten().ok_or_else(damaged)?;
        frames.push(stream.split_off(..length).ok_or_else(damaged)?);
    }
    let mut bytes = vec![0; size as usize];
    let jobs = Mutex::new(frames.into_iter().zip(bytes.chunks_mut(FRAME)));
    let next_job = || jobs.lock().expect("a panic ends the benchmark").next();
    let work = || -> io::Result<()> {
        let mut decompressor = Decompressor::new()?;
        while let Some((frame, piece)) = next_job() {
            decompressor.decompress_to_buffer(frame, piece)?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..cores()).map(|_| scope.spawn(work)).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().expect("a panic ends the benchmark"))
    })?;
    Ok(bytes)
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn round_trip() {
        for size in [0, 1, FRAME, 2 * FRAME + 1] {
            let bytes: Vec<_> = (0..size).map(|index| (index % 251) as u8).collect();
            let mut stream = Vec::new();
            compress(&bytes, &mut stream).unwrap();
            assert!(decompress(&stream).unwrap() == bytes, "{size} bytes");
        }
    }
}
