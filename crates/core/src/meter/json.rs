//! Reads JSON as it arrives and keeps only the path, since one event can hold a whole reply.

const LONGEST_PATH: usize = 512;
const DEEPEST: usize = 32;

pub(super) enum Leaf {
    Number(u64),
    /// So many more bytes of a string. Told as it arrives, because the string may never end.
    Text(usize),
    /// The outermost object has closed.
    End,
}

#[derive(Default)]
pub(super) struct Json {
    /// Like `.choices[].delta.content`. An outermost array leaves no mark.
    path: String,
    /// For each open container: whether it is an object, and the path's length at its start.
    open: Vec<(bool, usize)>,
    /// Open containers beyond [`DEEPEST`].
    too_deep: usize,
    wants_key: bool,
    in_string: bool,
    is_escaped: bool,
    number: Option<u64>,
    in_fraction: bool,
}

impl Json {
    pub(super) fn feed(&mut self, mut bytes: &[u8], tell: &mut impl FnMut(&str, Leaf)) {
        while let Some(&byte) = bytes.first() {
            let taken = if self.in_string {
                self.string(bytes, tell)
            } else {
                self.syntax(byte, tell);
                1
            };
            bytes = &bytes[taken..];
        }
    }

    /// Takes a run of a string's text, or one quote or backslash.
    fn string(&mut self, bytes: &[u8], tell: &mut impl FnMut(&str, Leaf)) -> usize {
        let length = match std::mem::take(&mut self.is_escaped) {
            true => 1,
            false => bytes.iter().position(|byte| b"\"\\".contains(byte)).unwrap_or(bytes.len()),
        };
        if length == 0 {
            self.is_escaped = bytes[0] == b'\\';
            self.in_string = self.is_escaped;
        } else if self.wants_key {
            let room = LONGEST_PATH.saturating_sub(self.path.len());
            self.path.extend(bytes[..length.min(room)].iter().map(|&byte| char::from(byte)));
        } else {
            tell(&self.path, Leaf::Text(length));
        }
        length.max(1)
    }

    fn syntax(&mut self, byte: u8, tell: &mut impl FnMut(&str, Leaf)) {
        if byte.is_ascii_digit() {
            if !self.in_fraction {
                let sum = self.number.unwrap_or(0).saturating_mul(10);
                self.number = Some(sum.saturating_add((byte - b'0').into()));
            }
            return;
        }
        self.in_fraction = matches!(byte, b'.' | b'-');
        if let Some(number) = self.number.take() {
            tell(&self.path, Leaf::Number(number));
        }
        match byte {
            b'"' => self.in_string = true,
            b':' => self.wants_key = false,
            b'{' | b'[' if self.open.len() == DEEPEST => self.too_deep += 1,
            b'}' | b']' if self.too_deep > 0 => self.too_deep -= 1,
            b'{' | b'[' => {
                self.open.push((byte == b'{', self.path.len()));
                self.next_member();
            }
            b',' if self.too_deep == 0 => self.next_member(),
            b'}' | b']' => {
                self.path.truncate(self.open.pop().map_or(0, |(_, length)| length));
                self.wants_key = false;
                if self.path.is_empty() {
                    tell("", Leaf::End);
                }
            }
            _ => {}
        }
    }

    fn next_member(&mut self) {
        let Some(&(is_object, length)) = self.open.last() else { return };
        self.path.truncate(length);
        self.wants_key = is_object;
        if is_object {
            self.path.push('.');
        } else if length > 0 {
            self.path.push_str("[]");
        }
    }
}
