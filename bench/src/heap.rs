//! Counts what is allocated and freed while some work runs. At any other time, it costs an allocation one load.

#![expect(unsafe_code, reason = "an allocator is an unsafe trait")]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize, Ordering::Relaxed},
};

#[global_allocator]
static ALLOCATOR: Counter = Counter;

static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static GROWTH: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

/// How many allocations `work` made, with all other threads.
pub(crate) fn allocations(work: impl FnOnce()) -> usize {
    count(work);
    ALLOCATIONS.load(Relaxed)
}

/// The bytes that are freed by dropping it.
pub(crate) fn size_of<T>(value: T) -> f64 {
    count(|| drop(value));
    -GROWTH.load(Relaxed) as f64
}

/// The result of `work`, and the most bytes that the heap grew by while it ran.
pub(crate) fn peak<T>(work: impl FnOnce() -> T) -> (T, f64) {
    (count(work), PEAK.load(Relaxed) as f64)
}

fn count<T>(work: impl FnOnce() -> T) -> T {
    ALLOCATIONS.store(0, Relaxed);
    GROWTH.store(0, Relaxed);
    PEAK.store(0, Relaxed);
    IS_COUNTING.store(true, Relaxed);
    let result = work();
    IS_COUNTING.store(false, Relaxed);
    result
}

struct Counter;

#[inline]
fn note(old_size: usize, new_size: usize) {
    if IS_COUNTING.load(Relaxed) {
        ALLOCATIONS.fetch_add(usize::from(new_size > 0), Relaxed);
        let growth = new_size.cast_signed() - old_size.cast_signed();
        PEAK.fetch_max(GROWTH.fetch_add(growth, Relaxed) + growth, Relaxed);
    }
}

// SAFETY: each method hands its arguments to the system's allocator as they are, and gives back its answer.
unsafe impl GlobalAlloc for Counter {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(0, layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        note(0, layout.size());
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        note(layout.size(), new_size);
        unsafe { System.realloc(pointer, layout, new_size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        note(layout.size(), 0);
        unsafe { System.dealloc(pointer, layout) }
    }
}
