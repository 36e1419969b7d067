//! A list prefix, packed: the newest edges of a list, with no gaps, in one run of bytes.
//!
//! ```text
//! flags, widths, length | time base | id base (unless ids take 8 bytes) | rows | fields
//! row = time - base, id2 - base, length of its fields
//! ```
//!
//! Each of a row's three numbers takes the same few bytes throughout the list, possibly none. Rows
//! of one size let a reader jump to a position and search by time, and let a writer splice in place.

use std::ops::Range;

use assocdb::{Edge, EdgeEffect, EdgeRef, FieldsRef, Id, Place, Time};

/// The longest prefix. It bounds the cost of a splice, and of a search by id.
pub const MAX_EDGES: usize = 8192;

const WHOLE: u8 = 1 << 2;
const CAPPED: u8 = 1 << 3;
const FIELDS_WIDTH: u8 = 0b11;
const SHORT_HEADER_BYTES: usize = 12;

/// How much of its list a prefix holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// All of it.
    Whole,
    /// Some of it.
    Partial,
    /// Some of it, and more would not fit.
    Capped,
}

#[derive(Clone, Copy, Debug)]
struct Header {
    extent: Extent,
    len: usize,
    time_base: u64,
    id_base: u64,
    time_width: usize,
    id_width: usize,
    fields_width: usize,
}

impl Header {
    /// The narrowest layout that holds `edges`.
    fn fitting<'a>(edges: impl Iterator<Item = EdgeRef<'a>>, extent: Extent) -> Self {
        let (mut len, mut low, mut high) = (0, [u64::MAX; 3], [0; 3]);
        for edge in edges {
            let row = [edge.time.0, edge.id2.0, edge.fields.as_bytes().len() as u64];
            for (column, number) in row.into_iter().enumerate() {
                (low[column], high[column]) = (low[column].min(number), high[column].max(number));
            }
            len += 1;
        }
        let id_width = width(high[1].saturating_sub(low[1]));
        Self {
            extent,
            len,
            time_base: low[0],
            id_base: if id_width == 8 { 0 } else { low[1] },
            time_width: width(high[0].saturating_sub(low[0])),
            id_width,
            fields_width: width(high[2]),
        }
    }

    #[inline]
    fn read(bytes: &[u8]) -> Self {
        let id_width = usize::from(bytes[1] >> 4);
        Self {
            extent: match bytes[0] & (WHOLE | CAPPED) {
                0 => Extent::Partial,
                WHOLE => Extent::Whole,
                _ => Extent::Capped,
            },
            len: u16::from_le_bytes([bytes[2], bytes[3]]).into(),
            time_base: number_ending_at(bytes, SHORT_HEADER_BYTES, 8),
            id_base: if id_width == 8 { 0 } else { number_ending_at(bytes, 20, 8) },
            time_width: usize::from(bytes[1] & 0xF),
            id_width,
            fields_width: usize::from(bytes[0] & FIELDS_WIDTH),
        }
    }

    fn write(&self, bytes: &mut [u8]) {
        let extent = match self.extent {
            Extent::Whole => WHOLE,
            Extent::Partial => 0,
            Extent::Capped => CAPPED,
        };
        bytes[0] = extent | self.fields_width as u8;
        bytes[1] = (self.id_width << 4 | self.time_width) as u8;
        bytes[2..4].copy_from_slice(&(self.len as u16).to_le_bytes());
        bytes[4..SHORT_HEADER_BYTES].copy_from_slice(&self.time_base.to_le_bytes());
        if self.id_width < 8 {
            bytes[SHORT_HEADER_BYTES..][..8].copy_from_slice(&self.id_base.to_le_bytes());
        }
    }

    #[inline]
    fn row_bytes(&self) -> usize {
        self.time_width + self.id_width + self.fields_width
    }

    /// Where a row starts. The fields start where row `len` would.
    #[inline]
    fn row_at(&self, index: usize) -> usize {
        SHORT_HEADER_BYTES + if self.id_width < 8 { 8 } else { 0 } + index * self.row_bytes()
    }

    /// An edge's row, padded, if this layout can hold it.
    #[inline]
    fn row(&self, edge: EdgeRef) -> Option<[u8; 24]> {
        let (mut row, mut at) = ([0; 24], 0);
        for (number, room) in [
            (edge.time.0.checked_sub(self.time_base)?, self.time_width),
            (edge.id2.0.checked_sub(self.id_base)?, self.id_width),
            (edge.fields.as_bytes().len() as u64, self.fields_width),
        ] {
            if width(number) > room {
                return None;
            }
            row[at..at + 8].copy_from_slice(&number.to_le_bytes());
            at += room;
        }
        Some(row)
    }
}

#[inline]
fn width(number: u64) -> usize {
    8 - number.leading_zeros() as usize / 8
}

/// Reads a little-endian number with one load. The header puts 8 bytes before the end of any.
#[inline]
fn number_ending_at(bytes: &[u8], end: usize, width: usize) -> u64 {
    let word = bytes[..end].last_chunk().map_or(0, |word| u64::from_le_bytes(*word));
    word.unbounded_shr(64 - 8 * width as u32)
}

/// Packs the first edges of a list: all that are given, or as many as fit in `max_bytes`.
pub fn pack<'a>(
    edges: impl Iterator<Item = EdgeRef<'a>> + Clone,
    extent: Extent,
    max_bytes: usize,
) -> Vec<u8> {
    let mut header = Header::fitting(edges.clone(), extent);
    let (mut len, mut size) = (0, header.row_at(0));
    for edge in edges.clone().take(MAX_EDGES) {
        let grown = size + header.row_bytes() + edge.fields.as_bytes().len();
        if grown > max_bytes {
            break;
        }
        (len, size) = (len + 1, grown);
    }
    if len < header.len {
        (header.len, header.extent) = (len, Extent::Capped);
    }
    let mut bytes = Vec::with_capacity(size);
    bytes.resize(header.row_at(0), 0);
    header.write(&mut bytes);
    for edge in edges.clone().take(len) {
        let row = header.row(edge).expect("the layout was fitted to these edges");
        bytes.extend_from_slice(&row[..header.row_bytes()]);
    }
    if header.fields_width > 0 {
        edges.take(len).for_each(|edge| bytes.extend_from_slice(edge.fields.as_bytes()));
    }
    bytes
}

/// A view of the bytes that [`pack`] made.
#[derive(Clone, Copy, Debug)]
pub struct Prefix<'a> {
    header: Header,
    bytes: &'a [u8],
}

/// What an effect does to a prefix. The insertion's index counts after the removal.
struct Edit<'e> {
    remove: Option<usize>,
    insert: Option<(usize, EdgeRef<'e>)>,
    extent: Extent,
}

impl<'a> Prefix<'a> {
    /// Views bytes that [`pack`], [`splice`] or [`Prefix::spliced`] made.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { header: Header::read(bytes), bytes }
    }

    /// How many edges it holds.
    #[inline]
    pub fn held(&self) -> usize {
        self.header.len
    }

    /// How much of the list that is. A prefix with no edges is not an empty list unless it is whole.
    #[inline]
    pub fn extent(&self) -> Extent {
        self.header.extent
    }

    /// The place of the edge at `index`.
    #[inline]
    pub fn place(&self, index: usize) -> Place {
        let Header { time_base, id_base, time_width, id_width, .. } = self.header;
        let time_end = self.header.row_at(index) + time_width;
        Place {
            time: Time(time_base + number_ending_at(self.bytes, time_end, time_width)),
            id2: Id(id_base + number_ending_at(self.bytes, time_end + id_width, id_width)),
        }
    }

    #[inline]
    fn fields_len(&self, index: usize) -> usize {
        number_ending_at(self.bytes, self.header.row_at(index + 1), self.header.fields_width)
            as usize
    }

    /// Where the fields of the edge at `index` start, summing lengths from the nearer end.
    #[inline]
    fn fields_at(&self, index: usize) -> usize {
        let sum = |rows: Range<usize>| rows.map(|row| self.fields_len(row)).sum::<usize>();
        match self.header {
            Header { fields_width: 0, .. } => self.bytes.len(),
            Header { len, .. } if index > len / 2 => self.bytes.len() - sum(index..len),
            Header { len, .. } => self.header.row_at(len) + sum(0..index),
        }
    }

    /// How many edges come before the first one for which `before` is false.
    #[inline]
    pub fn partition_point(&self, before: impl Fn(Place) -> bool) -> usize {
        let (mut low, mut high) = (0, self.held());
        while low < high {
            let middle = low.midpoint(high);
            if before(self.place(middle)) { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The edges at `indexes`, as far as they are held.
    #[inline]
    pub fn edges(&self, indexes: Range<usize>) -> Edges<'a> {
        let end = indexes.end.min(self.held());
        let start = indexes.start.min(end);
        let fields_at = if start < end { self.fields_at(start) } else { 0 };
        Edges { prefix: *self, indexes: start..end, fields_at }
    }

    /// The edge to `id2`, if it is held.
    #[inline]
    pub fn find(&self, id2: Id) -> Option<EdgeRef<'a>> {
        let Header { len, id_base, id_width, time_width, .. } = self.header;
        let wanted = id2.0.checked_sub(id_base).filter(|&offset| width(offset) <= id_width)?;
        let (first, stride) = (self.header.row_at(0) + time_width, self.header.row_bytes());
        let index = if len < 64 || id_width < 2 {
            let id_at =
                |row| number_ending_at(self.bytes, first + row * stride + id_width, id_width);
            (0..len).find(|&row| id_at(row) == wanted)?
        } else {
            // A byte search runs many rows at a step, but may also match across columns.
            let needle = wanted.to_le_bytes();
            let finder = memchr::memmem::Finder::new(&needle[..id_width]);
            let (rows, mut row) = (&self.bytes[first..self.header.row_at(len)], 0);
            loop {
                let at = row * stride + finder.find(rows.get(row * stride..)?)?;
                row = at.div_ceil(stride);
                if at % stride == 0 {
                    break row;
                }
            }
        };
        self.edges(index..index + 1).next()
    }

    /// Beyond its last edge a partial prefix knows nothing, so an edge that lands there stays out.
    fn edit<'e>(&self, effect: &'e EdgeEffect) -> Edit<'e> {
        let index = |place| self.partition_point(|other| other < place);
        let covers = |index: usize| index < self.held() || self.extent() == Extent::Whole;
        let remove = effect.removed().map(index).filter(|&index| index < self.held());
        let insert = (effect.added().map(|edge| (index(edge.place()), edge)))
            .filter(|&(index, _)| covers(index))
            .map(|(index, edge)| (index - usize::from(remove.is_some_and(|at| at < index)), edge));
        let len = self.held() - usize::from(remove.is_some()) + usize::from(insert.is_some());
        let extent = match self.extent() {
            _ if len as u64 == effect.count => Extent::Whole,
            Extent::Capped if effect.old.is_none() => Extent::Capped,
            _ => Extent::Partial,
        };
        Edit { remove, insert, extent }
    }

    /// This prefix after an effect on its list, packed anew in at most `max_bytes`.
    pub fn spliced(&self, effect: &EdgeEffect, max_bytes: usize) -> Vec<u8> {
        let Edit { remove, insert, extent } = self.edit(effect);
        let mut edges: Vec<_> = self.edges(0..self.held()).collect();
        if let Some(index) = remove {
            edges.remove(index);
        }
        if let Some((index, edge)) = insert {
            edges.insert(index, edge);
        }
        pack(edges.iter().copied(), extent, max_bytes)
    }
}

/// Applies an effect in place to the prefix in the first `size` bytes of `room`, and returns its new
/// size. Returns `None`, having changed nothing, if that needs more room or wider rows.
pub fn splice(room: &mut [u8], mut size: usize, effect: &EdgeEffect) -> Option<usize> {
    let prefix = Prefix::new(&room[..size]);
    let mut header = prefix.header;
    let Edit { mut remove, insert, extent } = prefix.edit(effect);
    let mut row = [0; 24];
    if let Some((_, edge)) = insert {
        row = header.row(edge)?;
        // A partial prefix keeps its length: under steady adds it would otherwise grow unread.
        if remove.is_none() && extent != Extent::Whole {
            remove = Some(header.len - 1);
        }
        let freed = remove.map_or(0, |index| header.row_bytes() + prefix.fields_len(index));
        let needed = size - freed + header.row_bytes() + edge.fields.as_bytes().len();
        if needed > room.len() || (remove.is_none() && header.len == MAX_EDGES) {
            return None;
        }
    }
    if let Some(index) = remove {
        let (fields_at, fields_len) = (prefix.fields_at(index), prefix.fields_len(index));
        size = replace(room, size, fields_at..fields_at + fields_len, &[]);
        size = replace(room, size, header.row_at(index)..header.row_at(index + 1), &[]);
        header.len -= 1;
    }
    if let Some((index, edge)) = insert {
        let fields_at = Prefix { header, bytes: &room[..size] }.fields_at(index);
        let row_at = header.row_at(index);
        size = replace(room, size, fields_at..fields_at, edge.fields.as_bytes());
        size = replace(room, size, row_at..row_at, &row[..header.row_bytes()]);
        header.len += 1;
    }
    Header { extent, ..header }.write(room);
    Some(size)
}

fn replace(room: &mut [u8], size: usize, old: Range<usize>, new: &[u8]) -> usize {
    if old.len() != new.len() {
        room.copy_within(old.end..size, old.start + new.len());
    }
    room[old.start..][..new.len()].copy_from_slice(new);
    size - old.len() + new.len()
}

/// Some consecutive edges of a [`Prefix`].
#[derive(Clone, Debug)]
pub struct Edges<'a> {
    prefix: Prefix<'a>,
    indexes: Range<usize>,
    fields_at: usize,
}

impl<'a> Iterator for Edges<'a> {
    type Item = EdgeRef<'a>;

    #[inline]
    fn next(&mut self) -> Option<EdgeRef<'a>> {
        let index = self.indexes.next()?;
        let fields = &self.prefix.bytes[self.fields_at..][..self.prefix.fields_len(index)];
        self.fields_at += fields.len();
        Some(Edge::at(self.prefix.place(index), FieldsRef::trusted(fields)))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indexes.size_hint()
    }
}

impl ExactSizeIterator for Edges<'_> {}
