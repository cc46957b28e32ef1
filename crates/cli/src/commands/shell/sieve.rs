//! Programs in the shell may draw on the screen. They may not send it the control strings that set the
//! clipboard or the title, move files, or pass through a multiplexer.

const ESCAPE: u8 = 0x1b;

/// The first byte of a C1 control in UTF-8.
const LEAD: u8 = 0xc2;

/// Nothing is passed on until it is known to begin no such string, however the bytes are split.
#[derive(Clone, Copy, Default)]
pub(super) enum Sieve {
    #[default]
    Text,
    AfterEscape,
    AfterLead,
    InString,
}

impl Sieve {
    pub(super) fn pass(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut passed = Vec::with_capacity(bytes.len());
        for &byte in bytes {
            let (next, out): (_, &[u8]) = match (*self, byte) {
                (_, ESCAPE) => (Self::AfterEscape, &[]),
                (Self::InString, b'\x07') | (Self::AfterEscape, b'\\') => (Self::Text, &[]),
                (Self::InString, b'\n') => (Self::Text, &[byte]),
                (Self::InString, _) | (Self::AfterEscape, b']' | b'P' | b'X' | b'^' | b'_' | b'k') => {
                    (Self::InString, &[])
                }
                (Self::AfterEscape, b' '..=b'~') => (Self::Text, &[ESCAPE, byte]),
                (Self::AfterLead, 0xa0..=0xbf) => (Self::Text, &[LEAD, byte]),
                (Self::AfterEscape | Self::AfterLead, _) => (Self::Text, &[]),
                (Self::Text, LEAD) => (Self::AfterLead, &[]),
                (Self::Text, _) => (Self::Text, &[byte]),
            };
            *self = next;
            passed.extend(out);
        }
        passed
    }
}

#[test]
fn drawing_passes_and_control_strings_do_not() {
    let sifted = |text: &str| {
        let mut sieve = Sieve::default();
        String::from_utf8(text.bytes().flat_map(|byte| sieve.pass(&[byte])).collect()).unwrap()
    };
    let drawing = "\x1b[1;31m£ 日本\x1b(B\x1b[0m\x07\r\n";
    assert_eq!(sifted(drawing), drawing);
    assert_eq!(sifted("a\x1b]52;c;eA==\x07b\x1bPtmux;x\x1b\\c\x1b_unended\nd"), "abc\nd");
    assert_eq!(sifted("\x1b\0]0;x\u{9d}0;y"), "]0;x0;y");
}
