//! A check of packed prefixes, which a property test and a fuzz target share.

use std::collections::BTreeMap;

use assocdb::{Edge, EdgeEffect, FieldsRef, Id, List, Place, Time};

use crate::packed::{self, Extent, Prefix};

/// Packs the start of a list, splices random writes into it, and panics unless it stays a true prefix.
/// Any bytes make a valid script.
pub fn check_packing(script: &[u8]) {
    let Some((&[filled, held, spare, cap], script)) = script.split_first_chunk() else { return };
    let max_bytes = 20 + 40 * usize::from(cap);
    let mut list = BTreeMap::<Place, Edge>::new();
    let mut effects = script.as_chunks().0.iter();
    for &seed in effects.by_ref().take(filled.into()) {
        write(&mut list, seed);
    }
    let extent = if usize::from(held) >= list.len() { Extent::Whole } else { Extent::Partial };
    let mut room =
        packed::pack(list.values().take(held.into()).map(Edge::as_ref), extent, max_bytes);
    let mut size = room.len();
    check(&room, &list);
    for &seed in effects {
        let effect = write(&mut list, seed);
        let (before, mut repacked) =
            (room.clone(), Prefix::new(&room[..size]).spliced(&effect, max_bytes));
        assert!(repacked.len() <= max_bytes);
        check(&repacked, &list);
        size = packed::splice(&mut room, size, &effect).unwrap_or_else(|| {
            assert_eq!(room, before, "a splice that declined changed something");
            let size = repacked.len();
            repacked.resize(size + usize::from(spare), 0xAA);
            room = repacked;
            size
        });
        check(&room[..size], &list);
    }
}

fn write(list: &mut BTreeMap<Place, Edge>, [kind, id, time, scale]: [u8; 4]) -> EdgeEffect {
    // Mostly small numbers, so that every width occurs and wide ones come late.
    let widen =
        |byte: u8, scale: u8| u64::from(byte).rotate_left(8 * u32::from(scale.saturating_sub(8)));
    let (id2, time) = (Id(widen(id, kind & 15)), Time(widen(time, scale & 15)));
    let doomed = list.values().nth(usize::from(id) % list.len().max(1)).filter(|_| kind >= 192);
    let id2 = doomed.map_or(id2, |edge| edge.id2);
    let fields = vec![id; [0, 0, 0, 3, 300][usize::from(scale >> 4).saturating_sub(11)]];
    let new =
        (kind < 224 || doomed.is_none()).then(|| (time, FieldsRef::trusted(&fields).to_owned()));
    let old = list.extract_if(.., |place, _| place.id2 == id2).next().map(|(place, _)| place.time);
    let mut effect = EdgeEffect { list: List::default(), id2, old, new, count: 0 };
    list.extend(effect.added().map(|edge| (edge.place(), edge.to_owned())));
    effect.count = list.len() as u64;
    effect
}

fn check(bytes: &[u8], list: &BTreeMap<Place, Edge>) {
    let prefix = Prefix::new(bytes);
    let held = prefix.held();
    assert!(prefix.edges(0..usize::MAX).eq(list.values().take(held).map(Edge::as_ref)));
    assert_eq!(prefix.extent() == Extent::Whole, held == list.len());
    for (index, edge) in list.values().enumerate().step_by(7) {
        assert_eq!(prefix.find(edge.id2), (index < held).then(|| edge.as_ref()));
        assert_eq!(prefix.edges(index..index + 1).next(), prefix.find(edge.id2));
        let near = Id(edge.id2.0.rotate_left(8) ^ 1);
        assert!(prefix.find(near).is_none_or(|found| found.id2 == near));
    }
}
