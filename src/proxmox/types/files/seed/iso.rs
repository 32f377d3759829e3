//! Writes a flat ISO 9660 image with Joliet names (ECMA-119).
//!
//! Nothing in it depends on the clock or the machine, so the same files give the same bytes.
//!
//! | sector | holds |
//! |---|---|
//! | 16, 17, 18 | the primary, Joliet and closing volume descriptors |
//! | 19 to 21 | the primary tree: two path tables and the root directory |
//! | 22 to 24 | the same for Joliet |
//! | 25 on | the files, which both trees share |

const SECTOR: usize = 2048;
const FIRST_FILE: usize = 25;

/// Linux reads ahead on a CD and fails if that passes the end, so images end in blank sectors.
const PADDING: usize = 150;

/// 2000-01-01 00:00:00 UTC, as a directory record holds it.
const RECORD_DATE: [u8; 7] = [100, 1, 1, 0, 0, 0, 0];
const VOLUME_DATE: &[u8; 17] = b"2000010100000000\0";
const NO_DATE: &[u8; 17] = b"0000000000000000\0";

#[derive(Clone, Copy, PartialEq)]
enum Tree {
    Primary,
    Joliet,
}

impl Tree {
    fn path_table(self) -> usize {
        if self == Tree::Primary { 19 } else { 22 }
    }

    fn root(self) -> usize {
        self.path_table() + 2
    }

    fn text(self, text: &str) -> Vec<u8> {
        match self {
            Tree::Primary => text.into(),
            Tree::Joliet => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }

    fn file_name(self, name: &str) -> Vec<u8> {
        match self {
            Tree::Primary => self.text(&format!("{}.;1", name.to_uppercase().replace('-', "_"))),
            Tree::Joliet => self.text(name),
        }
    }
}

/// `files` are a handful, with short ASCII names, and together far below 4 GiB.
pub fn image(label: &'static str, files: &[(&'static str, &[u8])]) -> Vec<u8> {
    let mut files = files.to_vec();
    files.sort();
    let mut next = FIRST_FILE;
    let mut extents = Vec::new();
    for (name, data) in &files {
        extents.push((*name, next, data.len()));
        next += data.len().div_ceil(SECTOR);
    }
    let sectors = next + PADDING;

    let mut image = vec![0; 16 * SECTOR];
    let mut append = |bytes: &[u8]| {
        image.extend_from_slice(bytes);
        image.resize(image.len().next_multiple_of(SECTOR), 0);
    };
    append(&descriptor(Tree::Primary, label, sectors));
    append(&descriptor(Tree::Joliet, label, sectors));
    append(b"\xffCD001\x01");
    for tree in [Tree::Primary, Tree::Joliet] {
        let root = tree.root() as u32;
        append(&[&[1, 0][..], &root.to_le_bytes(), &[1, 0, 0, 0]].concat());
        append(&[&[1, 0][..], &root.to_be_bytes(), &[0, 1, 0, 0]].concat());
        let mut directory = [root_record(tree, 0), root_record(tree, 1)].concat();
        for (name, sector, size) in &extents {
            directory.extend(record(&tree.file_name(name), *sector, *size, false));
        }
        append(&directory);
    }
    files.iter().for_each(|(_, data)| append(data));
    image.resize(sectors * SECTOR, 0);
    image
}

fn descriptor(tree: Tree, label: &str, sectors: usize) -> Vec<u8> {
    let mut sector = vec![0; SECTOR];
    let mut put = |at: usize, bytes: &[u8]| sector[at..at + bytes.len()].copy_from_slice(bytes);
    put(
        0,
        if tree == Tree::Primary {
            b"\x01CD001\x01"
        } else {
            b"\x02CD001\x01"
        },
    );
    // The text fields: system, volume, then the volume set, publisher and the like.
    for (at, length) in [(8, 64), (190, 512), (702, 37), (739, 37), (776, 37)] {
        put(
            at,
            &tree.text(&" ".repeat(if tree == Tree::Primary {
                length
            } else {
                length / 2
            })),
        );
    }
    put(40, &tree.text(label));
    put(80, &both_orders(sectors));
    if tree == Tree::Joliet {
        put(88, b"%/E");
    }
    // Volume 1 of 1, with blocks of 2048 bytes.
    put(120, &[1, 0, 0, 1, 1, 0, 0, 1, 0, 8, 8, 0]);
    put(132, &both_orders(10));
    put(140, &(tree.path_table() as u32).to_le_bytes());
    put(148, &(tree.path_table() as u32 + 1).to_be_bytes());
    put(156, &root_record(tree, 0));
    put(
        813,
        &[*VOLUME_DATE, *VOLUME_DATE, *NO_DATE, *NO_DATE].concat(),
    );
    put(881, &[1]);
    sector
}

/// The name 0 stands for `.`, and 1 for `..`.
fn root_record(tree: Tree, name: u8) -> Vec<u8> {
    record(&[name], tree.root(), SECTOR, true)
}

fn record(name: &[u8], sector: usize, size: usize, is_directory: bool) -> Vec<u8> {
    let length = (33 + name.len()).next_multiple_of(2);
    let flags = if is_directory { 2 } else { 0 };
    let rest = [flags, 0, 0, 1, 0, 0, 1, name.len() as u8];
    let mut record = [
        &[length as u8, 0][..],
        &both_orders(sector),
        &both_orders(size),
        &RECORD_DATE,
        &rest,
        name,
    ]
    .concat();
    record.resize(length, 0);
    record
}

fn both_orders(number: usize) -> Vec<u8> {
    [(number as u32).to_le_bytes(), (number as u32).to_be_bytes()].concat()
}
