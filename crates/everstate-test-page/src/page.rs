//! What `index.html` calls. It runs a frame whenever the browser would draw one, as a game with a window does.

fn main() {}

#[cfg(target_family = "wasm")]
#[expect(unreachable_pub, reason = "wasm-bindgen exports only public functions")]
mod exports {
    use std::cell::RefCell;

    use bevy_app::{App, PanicHandlerPlugin};
    use wasm_bindgen::prelude::*;

    thread_local! {
        static APP: RefCell<App> = RefCell::new(everstate_test_page::app());
    }

    #[wasm_bindgen(js_name = showPanics)]
    pub fn show_panics() {
        App::empty().add_plugins(PanicHandlerPlugin);
    }

    #[wasm_bindgen]
    pub fn frame() {
        APP.with_borrow_mut(App::update);
    }

    #[wasm_bindgen]
    pub fn obey(order: &str) {
        APP.with_borrow_mut(|app| {
            everstate_test_page::obey(app.world_mut(), serde_json::from_str(order).unwrap())
        });
    }

    #[wasm_bindgen]
    pub fn report() -> String {
        APP.with_borrow_mut(|app| {
            serde_json::to_string(&everstate_test_page::report(app.world_mut())).unwrap()
        })
    }
}
