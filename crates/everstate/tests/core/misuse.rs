//! What the compiler says when a derive is misused.

#[test]
fn misuse_says_what_to_write() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
