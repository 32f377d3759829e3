//! The files of a storage as JSON. Stretches of zeros are left out: they are most of an ISO image.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::entries;

const PIECE: usize = 128;

/// Every file under `directory`, by its path from `root`.
pub fn record(root: &Path, directory: &Path) -> Map<String, Value> {
    let mut found = Map::new();
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(record(root, &path));
            continue;
        }
        let content = fs::read(&path).unwrap();
        let pieces: Value = content
            .chunks(PIECE)
            .enumerate()
            .filter(|(_, piece)| piece.iter().any(|byte| *byte != 0))
            .map(|(index, piece)| ((index * PIECE).to_string(), BASE64_STANDARD.encode(piece)))
            .collect();
        let executable = path.metadata().unwrap().permissions().mode() & 0o100 != 0;
        found.insert(
            path.strip_prefix(root).unwrap().display().to_string(),
            json!({ "size": content.len(), "executable": executable, "pieces": pieces }),
        );
    }
    found
}

pub fn restore(path: &Path, recorded: &Value) {
    let file = File::create(path).unwrap();
    file.set_len(recorded["size"].as_u64().unwrap()).unwrap();
    for (offset, piece) in entries(&recorded["pieces"]) {
        let piece = BASE64_STANDARD.decode(piece.as_str().unwrap()).unwrap();
        file.write_all_at(&piece, offset.parse().unwrap()).unwrap();
    }
    if recorded["executable"] == true {
        file.set_permissions(fs::Permissions::from_mode(0o755))
            .unwrap();
    }
}
