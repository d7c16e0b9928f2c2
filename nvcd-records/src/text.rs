//! The one place where bytes become text: UTF-8, unless a byte-order mark says UTF-16.

use encoding_rs::{Encoding, UTF_8};
use std::borrow::Cow;

/// Displays as the cause and the cure, to follow the file's name and a colon.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TextError {
    #[error(
        "line {line} is not UTF-8, and may be in Latin-1 or another code page. Save it as UTF-8"
    )]
    NotUtf8 { line: usize },
    #[error(
        "it has NUL bytes, as UTF-16 with no byte-order mark, UTF-32 and binary files do. Save it as UTF-8"
    )]
    HasNul,
    #[error(
        "its byte-order mark says UTF-16, but the rest is cut off or is not UTF-16. Save it as UTF-8"
    )]
    NotUtf16,
    #[error("it is in UTF-16. Save it as UTF-8")]
    IsUtf16,
}

/// The text without its byte-order mark. Nothing is guessed, and no character is replaced.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, TextError> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let body = &bytes[mark..];
    match encoding.decode_without_bom_handling_and_without_replacement(body) {
        Some(text) if !text.contains('\0') => Ok(text),
        Some(_) => Err(TextError::HasNul),
        None if encoding != UTF_8 => Err(TextError::NotUtf16),
        None if body.contains(&0) => Err(TextError::HasNul),
        None => {
            let valid = &body[..Encoding::utf8_valid_up_to(body)];
            Err(TextError::NotUtf8 { line: valid.split(|&byte| byte == b'\n').count() })
        }
    }
}

/// As [`decode`], for the first line of a file that is split into lines as bytes, which UTF-16
/// cannot be.
pub(crate) fn decode_utf8(bytes: &[u8]) -> Result<Cow<'_, str>, TextError> {
    match Encoding::for_bom(bytes) {
        Some((encoding, _)) if encoding != UTF_8 => Err(TextError::IsUtf16),
        _ => decode(bytes),
    }
}

/// With U+FFFD for what cannot be read. Only for text that is merely shown or recognised.
pub fn decode_lossy(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(unit).collect()
    }

    #[test]
    fn honours_a_byte_order_mark() {
        let marked = "\u{FEFF}é\r\n𝛼";
        let wide = [u16::to_le_bytes, u16::to_be_bytes].map(|unit| utf16(marked, unit));
        for bytes in [marked.as_bytes(), &marked.as_bytes()[3..], &wide[0], &wide[1]] {
            assert_eq!(decode(bytes).unwrap(), "é\r\n𝛼");
        }
        assert_eq!(decode(b"").unwrap(), "");
        assert_eq!(decode_utf8(&wide[1]), Err(TextError::IsUtf16));
    }

    #[test]
    fn names_what_it_cannot_read() {
        assert_eq!(decode(b"a\ncaf\xE9\n"), Err(TextError::NotUtf8 { line: 2 }));
        assert_eq!(decode(&utf16("ab", u16::to_le_bytes)), Err(TextError::HasNul));
        assert_eq!(decode(&utf16("é", u16::to_be_bytes)), Err(TextError::HasNul));
        assert_eq!(decode(b"\xFF\xFE\0\0a\0\0\0"), Err(TextError::HasNul));
        assert_eq!(decode(b"\xFF\xFEa\0b"), Err(TextError::NotUtf16));
    }
}
