//! The command line of a program in a guest, read as GNU's getopt does.

use crate::guest::files::{System, absolute};
use std::collections::BTreeMap;

const LONG_OPTIONS: [(&str, char); 11] = [
    ("dereference", 'L'),
    ("directory", 'd'),
    ("force", 'f'),
    ("format", 'c'),
    ("group", 'g'),
    ("mode", 'm'),
    ("no-dereference", 'h'),
    ("no-target-directory", 'T'),
    ("owner", 'o'),
    ("parents", 'p'),
    ("recursive", 'r'),
];

pub struct Arguments<'a> {
    pub options: BTreeMap<char, &'a str>,
    pub operands: Vec<&'a str>,
    pub input: &'a [u8],
}

impl<'a> Arguments<'a> {
    pub fn parse(
        words: &[&'a str],
        flags: &str,
        valued: &str,
        input: &'a [u8],
    ) -> Result<Self, String> {
        let mut parsed = Self {
            options: BTreeMap::new(),
            operands: Vec::new(),
            input,
        };
        let mut words = words.iter().copied();
        while let Some(word) = words.next() {
            let unknown = || format!("unrecognized option '{word}'");
            let mut options = Vec::new();
            if word == "--" {
                parsed.operands.extend(words.by_ref());
            } else if let Some(long) = word.strip_prefix("--") {
                let (name, value) = long.split_once('=').unwrap_or((long, ""));
                options.push((
                    LONG_OPTIONS
                        .iter()
                        .find(|(known, _)| *known == name)
                        .ok_or_else(unknown)?
                        .1,
                    value,
                ));
            } else if let Some(letters) =
                word.strip_prefix('-').filter(|letters| !letters.is_empty())
            {
                options.extend(
                    letters
                        .char_indices()
                        .map(|(index, letter)| (letter, &letters[index + letter.len_utf8()..])),
                );
            } else {
                parsed.operands.push(word);
            }
            for (letter, attached) in options {
                if valued.contains(letter) {
                    let value = Some(attached)
                        .filter(|value| !value.is_empty())
                        .or_else(|| words.next());
                    parsed.options.insert(
                        letter,
                        value.ok_or(format!("option requires an argument -- '{letter}'"))?,
                    );
                    break;
                }
                flags
                    .contains(letter)
                    .then(|| parsed.options.insert(letter, ""))
                    .ok_or_else(unknown)?;
            }
        }
        if parsed.operands.is_empty() {
            Err("missing operand".to_owned())
        } else {
            Ok(parsed)
        }
    }

    pub fn has(&self, letter: char) -> bool {
        self.options.contains_key(&letter)
    }

    pub fn mode_or(&self, default: u32) -> Result<u32, String> {
        self.options
            .get(&'m')
            .map_or(Ok(default), |text| mode(text))
    }

    /// The first operand, and the paths after it.
    pub fn split(&self) -> Result<(&'a str, &[&'a str]), String> {
        let split = self
            .operands
            .split_first()
            .filter(|(_, rest)| !rest.is_empty());
        split
            .map(|(first, rest)| (*first, rest))
            .ok_or("missing operand".to_owned())
    }

    /// The source and the destination, which without `-T` may be a directory to put it in.
    pub fn source_and_destination(&self, system: &mut System) -> Result<(&'a str, String), String> {
        let [source, destination] = self.operands[..] else {
            return Err("expected a source and a destination".to_owned());
        };
        let into = !self.has('T')
            && system
                .entry(destination)
                .is_ok_and(|entry| entry.is_directory);
        let name = source
            .rsplit('/')
            .next()
            .filter(|_| into)
            .unwrap_or_default();
        Ok((source, absolute(&format!("{destination}/{name}"))))
    }
}

pub fn mode(text: &str) -> Result<u32, String> {
    u32::from_str_radix(text, 8)
        .ok()
        .filter(|mode| *mode <= 0o7777)
        .ok_or(format!("invalid mode: '{text}'"))
}
