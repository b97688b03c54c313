//! A page that plays alone, on a world file in the browser's storage.

use std::{fs, path::Path};

use everstate_bevy::prelude::*;
use everstate_test_browser::eventually;
use everstate_test_page::{Order, Report};
use serde_json::json;

use crate::{page::Page, peer::Peer};

const SLOT: &str = "saves/slot-1.world";

impl Page {
    /// Opens the slot, as soon as the last page that had it has let go.
    fn play(&mut self) -> Report {
        let attempt = || {
            let before = self.report().log.len();
            self.order(Order::Play(SLOT.into()));
            self.until(|own| {
                own.account.is_some()
                    || own.log[before..].iter().any(|line| line.starts_with("closed"))
            })
        };
        eventually(attempt, |own| own.is_open)
    }

    /// Saves, and returns what the game is told.
    fn save(&mut self) -> String {
        // An earlier save may still be under way.
        let outcomes = [(); 2].map(|()| {
            let before = self.report().log.len();
            self.order(Order::Save);
            self.until(|own| own.log.len() > before).log.remove(before)
        });
        outcomes[1].clone()
    }

    fn close(&mut self) {
        self.order(Order::Close);
        self.until(|own| own.log.last().is_some_and(|line| line == "closed"));
    }

    /// Answers the dialog that asks for a file, and returns what the game is told.
    fn upload(&mut self, file: &Path) -> String {
        let before = self.report().log.len();
        self.browser
            .evaluate("HTMLInputElement.prototype.click = function () { window.asking = this }");
        self.order(Order::Upload(SLOT.into()));
        let input = self.browser.call("Runtime.evaluate", json!({"expression": "asking"}))["result"]["objectId"].take();
        self.browser.call("DOM.setFileInputFiles", json!({"files": [file], "objectId": input}));
        self.until(|own| own.log.len() > before).log.remove(before)
    }
}

#[test]
fn a_slot_is_listed_reopened_and_removed_as_on_a_disk() {
    let Some(mut page) = Page::open() else { return };
    page.play();
    page.order(Order::Scatter(5000));
    page.close();
    page.load();
    assert_eq!(page.report().slots, [SLOT]);
    assert_eq!(page.play().rocks, [(1, 5000)].into());

    page.order(Order::Remove(format!("./{SLOT}")));
    assert!(page.report().has_logged("another world is using it"));
    page.close();
    page.order(Order::Remove(SLOT.into()));
    assert_eq!(page.report().slots, [""; 0]);
    assert_eq!(page.play().rocks, [].into());
}

#[test]
fn a_tab_that_is_hidden_saves_what_it_has_with_no_further_frame() {
    let Some(mut page) = Page::open() else { return };
    page.play();
    page.order(Order::Scatter(100));
    assert_eq!(page.save(), "saved");
    page.order(Order::Weigh);
    page.browser.evaluate("window.then = performance.now()");
    page.browser.awaits("frameStarts.filter((start) => start > then + 100).length > 2");

    let tab = page.browser.tab();
    page.browser.new_tab();
    page.load();
    let (downloads, copy) = (tempfile::tempdir().unwrap(), Peer::new());
    eventually(
        || open_download(&mut page, downloads.path(), &copy),
        |own| own.rocks == [(2, 100)].into(),
    );
    page.browser.show(&tab);
    assert!(page.report().is_open);
}

#[test]
fn a_tab_that_is_closed_or_crashes_in_a_save_leaves_the_old_world_or_the_new() {
    let Some(mut page) = Page::open() else { return };
    page.play();
    page.order(Order::Scatter(10_000));
    assert_eq!(page.save(), "saved");
    let mut weight = 1;
    // The page stops for good at one of the steps of its save, and is then closed.
    for (step, may_be_saved) in [
        (
            "const own = setTimeout; window.setTimeout = (f, time) => time ? own(f, time) : (window.reached = true)",
            false,
        ),
        (
            "IDBTransaction.prototype.commit = function () { this.onabort = null; this.abort(); window.reached = true }",
            false,
        ),
        (
            "const own = IDBTransaction.prototype.commit; IDBTransaction.prototype.commit = function () { own.call(this); window.reached = true }",
            true,
        ),
    ] {
        page.browser.evaluate(&format!("{{ {step} }}"));
        page.order(Order::Weigh);
        page.order(Order::Save);
        page.browser.awaits("window.reached");
        page.browser.close_tab();
        page.load();
        let rocks = page.play().rocks;
        weight += u32::from(may_be_saved && !rocks.contains_key(&weight));
        assert_eq!(rocks, [(weight, 10_000)].into(), "{step}");
        assert_eq!(page.save(), "saved");
    }
}

#[test]
fn a_full_quota_fails_the_save_and_leaves_the_old_world() {
    let Some(mut page) = Page::open() else { return };
    let set_quota = |page: &mut Page, bytes: u64| {
        page.browser.call(
            "Storage.overrideQuotaForOrigin",
            json!({"origin": page.origin, "quotaSize": bytes}),
        );
    };
    set_quota(&mut page, 100_000);
    page.play();
    page.order(Order::Scatter(10));
    assert_eq!(page.save(), "saved");
    page.order(Order::Scatter(30_000));
    assert!(page.save().contains("storage for this site is full"), "{:?}", page.report());
    page.load();
    assert_eq!(page.play().rocks, [(1, 10)].into());

    page.order(Order::Scatter(30_000));
    assert!(page.save().contains("full"));
    set_quota(&mut page, 1 << 30);
    page.until(|own| own.log.last().is_some_and(|line| line == "saved"));
    page.load();
    assert_eq!(page.play().rocks, [(1, 30_010)].into());
}

#[test]
fn a_slot_that_is_removed_during_a_save_that_fails_stays_removed() {
    let Some(mut page) = Page::open() else { return };
    let quota = json!({"origin": page.origin, "quotaSize": 100_000});
    page.browser.call("Storage.overrideQuotaForOrigin", quota);
    page.order(Order::Play("saves/old.world".into()));
    page.until(|own| own.is_open);
    page.close();
    page.play();
    assert_eq!(page.save(), "saved");
    assert_eq!(page.report().slots.len(), 2);

    // A timer with no delay is the save's pause.
    let remove = json!(json!(Order::Remove("saves/old.world".into())).to_string());
    page.browser.evaluate(&format!(
        "{{ const set = setTimeout; window.setTimeout = (f, time, ...rest) => time ? set(f, time, ...rest) \
         : (window.setTimeout = set, set(() => (game.obey({remove}), f()))) }}"
    ));
    page.order(Order::Scatter(30_000));
    assert!(page.save().contains("full"));
    page.load();
    assert_eq!(page.report().slots, [SLOT]);
}

#[test]
fn a_second_tab_is_refused_the_slot_and_later_gets_what_the_first_has_saved() {
    let Some(mut page) = Page::open() else { return };
    page.play();
    let (first, second) = (page.browser.tab(), page.browser.new_tab());
    page.load();
    page.order(Order::Play(SLOT.into()));
    assert!(page.until(|own| own.has_logged("closed")).has_logged("another world is using it"));
    page.order(Order::Remove(SLOT.into()));
    assert!(page.report().has_logged("failed: saves/slot-1.world: another world"));

    page.browser.show(&first);
    page.order(Order::Scatter(7));
    page.close();
    page.browser.show(&second);
    assert_eq!(page.play().rocks, [(1, 7)].into());
}

#[test]
fn with_no_locks_a_second_tab_cannot_save_over_the_first() {
    let Some(mut page) = Page::open() else { return };
    page.origin = page.origin.replace("127.0.0.1", "lan.test");
    page.load();
    assert_eq!(page.browser.evaluate("'locks' in navigator"), false);
    page.play();
    page.order(Order::Scatter(1));
    assert_eq!(page.save(), "saved");
    let first = page.browser.tab();
    page.browser.new_tab();
    page.load();
    page.play();
    page.order(Order::Scatter(7));
    assert_eq!(page.save(), "saved");

    page.browser.show(&first);
    page.order(Order::Weigh);
    assert!(page.save().contains("another world is using it"));
    page.load();
    assert_eq!(page.play().rocks, [(1, 8)].into());
}

/// Downloads the slot, and opens it natively.
fn open_download(page: &mut Page, folder: &Path, desktop: &Peer) -> Report {
    let path = folder.join("slot-1.world");
    let _ = fs::remove_file(&path);
    page.browser
        .call("Browser.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": folder}));
    page.order(Order::Download(SLOT.into()));
    eventually(|| WorldFile::open(&path), Result::is_ok).unwrap();
    desktop.open(WorldSetup::host().start_from(path));
    desktop.until(|own| own.account.is_some())
}

#[test]
fn a_save_from_the_browser_opens_on_the_desktop_and_the_reverse() {
    let Some(mut page) = Page::open() else { return };
    let desktop = Peer::new();
    page.play();
    page.order(Order::Scatter(5000));
    page.order(Order::Hop);
    page.until(|own| own.hops == 1);
    page.close();
    let report = open_download(&mut page, desktop.folder.path(), &desktop);
    assert_eq!((report.rocks, report.hops), ([(1, 5000)].into(), 1));

    let path = desktop.folder.path().join("slot-1.world");
    desktop.open(WorldSetup::host().file(&path));
    desktop.order(Order::Weigh);
    desktop.order(Order::Close);
    desktop.until(|own| own.log.iter().filter(|line| *line == "closed").count() == 2);
    let (bytes, cut) = (fs::read(&path).unwrap(), desktop.folder.path().join("cut.world"));
    fs::write(&cut, &bytes[..bytes.len() - 100]).unwrap();
    assert!(page.upload(&cut).contains("the chosen file: it is damaged"));
    assert_eq!(page.play().rocks, [(1, 5000)].into());
    assert!(page.upload(&path).contains("another world is using it"));
    page.close();
    assert_eq!(page.upload(&path), "uploaded");

    page.load();
    let report = page.play();
    assert_eq!((report.rocks, report.hops), ([(2, 5000)].into(), 1));
    page.order(Order::Play(format!("{SLOT}.kept-1")));
    page.until(|own| own.rocks == [(1, 5000)].into());
}

/// Run it with `EVERSTATE_PAGE_PROFILE=release`.
#[test]
#[ignore = "it measures"]
fn frames_during_a_save() {
    let Some(mut page) = Page::open() else { return };
    page.play();
    for (count, total) in [(10_000, 10_000), (90_000, 100_000)] {
        page.order(Order::Scatter(count));
        page.save();
        for _ in 0..5 {
            page.order(Order::Weigh);
            std::thread::sleep(std::time::Duration::from_secs(1));
            let before = page.report().log.len();
            page.browser.evaluate("frameStarts.length = 0");
            page.order(Order::Save);
            std::thread::sleep(std::time::Duration::from_secs(2));
            let longest = page.browser.evaluate("Math.max(...frameStarts.slice(1).map((start, index) => start - frameStarts[index]))");
            assert_eq!(page.report().log[before..], ["saved"]);
            println!("{total} entities: the longest time between two frames is {longest} ms");
        }
    }
}
