//! Listens for a page being hidden, which is the last that it is sure to hear before it is closed.

use std::sync::Once;

use wasm_bindgen::prelude::*;

use super::watch;

#[wasm_bindgen(inline_js = r#"
export function onHidden(listener) {
  globalThis.document?.addEventListener("visibilitychange", () => document.hidden && listener());
  globalThis.addEventListener("pagehide", () => listener());
}"#)]
extern "C" {
    #[wasm_bindgen(js_name = onHidden)]
    fn on_hidden(listener: JsValue);
}

pub(super) fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| on_hidden(Closure::<dyn Fn()>::new(watch::save_last_ticks).into_js_value()));
}
