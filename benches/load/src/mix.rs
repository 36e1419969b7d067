//! The request mixes of TAO (Bronson et al., 2013, section 7) and LinkBench (Armstrong et al., 2013).

use std::time::SystemTime;

use fastrand::Rng;

use crate::data::{NOW, id};
use crate::{Edge, Family, List, Op, Social};

/// Which requests are sent, how often.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mix {
    /// What reaches TAO's cache: 99.8% reads.
    Tao,
    /// What reaches the database under it: 69% reads.
    LinkBench,
}

#[derive(Clone, Copy)]
enum Kind {
    Range,
    Object,
    Get,
    Count,
    Since,
    Add,
    Replace,
    Delete,
    ChangeType,
    AddObject,
    UpdateObject,
    DeleteObject,
}

/// TAO's writes are 0.2% of its requests; these are their shares of that.
const WRITE: f64 = 0.2 / 100.9;

impl Mix {
    fn shares(self) -> &'static [(Kind, f64)] {
        use Kind::*;
        match self {
            Self::Tao => &[
                (Range, 40.9),
                (Object, 28.9),
                (Get, 15.7),
                (Count, 11.7),
                (Since, 2.8),
                (Add, 52.5 * WRITE),
                (UpdateObject, 20.7 * WRITE),
                (AddObject, 16.5 * WRITE),
                (Delete, 8.3 * WRITE),
                (DeleteObject, 2.0 * WRITE),
                (ChangeType, 0.9 * WRITE),
            ],
            Self::LinkBench => &[
                (Range, 50.7),
                (Object, 12.9),
                (Add, 9.0),
                (Replace, 8.0),
                (UpdateObject, 7.4),
                (Count, 4.9),
                (Delete, 3.0),
                (AddObject, 2.6),
                (DeleteObject, 1.0),
                (Get, 0.5),
            ],
        }
    }
}

/// The skew of LinkBench's reads, which TAO's paper does not give.
const ZIPF_EXPONENT: f64 = 0.8;
/// A write that needs an earlier one takes one that is at least this old, and so has been answered.
const SETTLED: usize = 4096;

/// An endless stream of one mix's requests. The same seed gives the same stream, but for its times.
pub struct Requests {
    mix: Mix,
    graph: Social,
    random: Rng,
    clock: u64,
    /// Edges and objects that this stream added, which are the only ones that it takes away.
    edges: Vec<(List, Edge)>,
    objects: Vec<u64>,
}

impl Requests {
    /// The requests of `mix` on `graph`.
    pub fn new(mix: Mix, graph: Social, seed: u64) -> Self {
        let (random, clock) = (
            Rng::with_seed(seed),
            NOW.max(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64),
        );
        Self { mix, graph, random, clock, edges: Vec::new(), objects: Vec::new() }
    }

    fn weighted<T: Copy>(&mut self, choices: &[(T, f64)]) -> T {
        let mut left = self.random.f64() * choices.iter().map(|choice| choice.1).sum::<f64>();
        let passed = |choice: &&(T, f64)| {
            left -= choice.1;
            left < 0.0
        };
        choices.iter().find(passed).unwrap_or(&choices[0]).0
    }

    /// A rank below `count`, by inverting the continuous form of Zipf's law.
    fn zipf(&mut self, count: u64) -> u64 {
        let power = 1.0 - ZIPF_EXPONENT;
        let top = (count as f64 + 1.0).powf(power) - 1.0;
        ((1.0 + top * self.random.f64()).powf(1.0 / power) as u64 - 1).min(count - 1)
    }

    /// A popular list, from the families in these shares: empty, one edge, several, a million.
    fn list(&mut self, shares: [f64; 4]) -> (Family, List) {
        let family = self.weighted(&[0, 1, 2, 3].map(|index| (index, shares[index])));
        let family = self.graph.families[family];
        (family, family.list(self.zipf(family.lists)))
    }

    fn limit(&mut self) -> u64 {
        self.weighted(&[(1, 12.0), (1000, 88.0 * 0.95), (50, 88.0 * 0.05)])
    }

    fn add(&mut self) -> Op {
        // Spread evenly, so that a fast system does not lengthen the lists that are read most.
        let family = self.graph.families[2];
        let list = family.list(self.random.u64(..family.lists));
        self.clock += 1;
        let edge = Edge::new(list, id(self.random.u64(..), 0), self.clock);
        self.edges.push((list, edge));
        Op::Add(list, edge)
    }

    fn earlier<T>(random: &mut Rng, added: &mut Vec<T>) -> Option<T> {
        let settled = added.len().saturating_sub(SETTLED.min(added.len() / 2 + 8));
        (settled > 0).then(|| added.swap_remove(random.usize(..settled)))
    }

    fn request(&mut self) -> Option<Op> {
        Some(match self.weighted(self.mix.shares()) {
            Kind::Range if self.mix == Mix::Tao => {
                Op::Range(self.list([69.0, 18.4, 12.57, 0.03]).1, self.limit())
            }
            Kind::Range => Op::Range(self.list([45.0, 35.0, 19.97, 0.03]).1, 1000),
            Kind::Count => Op::Count(self.list([45.0, 30.0, 24.0, 1.0]).1),
            Kind::Get => {
                let finds = self.random.f64() < 0.196;
                let (family, list) = self.list([if finds { 0.0 } else { 56.0 }, 25.0, 18.0, 1.0]);
                let position = if finds {
                    self.zipf(family.length(list))
                } else {
                    u64::MAX - 1 - self.zipf(1000)
                };
                Op::Get(list, id(list.id1, position + 1))
            }
            Kind::Since => {
                let finds = self.random.f64() < 0.019;
                let (family, list) = self.list([if finds { 0.0 } else { 45.0 }, 35.0, 20.0, 0.0]);
                Op::Since(
                    list,
                    if finds { family.edge(list, 0).time } else { self.clock + 3_600_000 },
                    self.limit(),
                )
            }
            Kind::Object => {
                let index = self.zipf(self.graph.objects);
                Op::Object(self.graph.object(index).0)
            }
            Kind::UpdateObject => {
                let (id, bytes) = self.graph.object(self.random.u64(..self.graph.objects));
                Op::UpdateObject(id, bytes)
            }
            Kind::AddObject => {
                let (id, bytes) = self.graph.object(self.random.u64(1 << 40..));
                self.objects.push(id);
                Op::AddObject(id, bytes)
            }
            Kind::DeleteObject => {
                Op::DeleteObject(Self::earlier(&mut self.random, &mut self.objects)?)
            }
            Kind::Add => self.add(),
            kind => {
                let (list, edge) = Self::earlier(&mut self.random, &mut self.edges)?;
                self.clock += 1;
                match kind {
                    Kind::Replace => Op::Add(list, Edge { time: self.clock, ..edge }),
                    Kind::ChangeType => Op::ChangeType(list, edge),
                    _ => Op::Delete(list, edge),
                }
            }
        })
    }
}

impl Iterator for Requests {
    type Item = Op;

    fn next(&mut self) -> Option<Op> {
        std::iter::repeat_with(|| self.request()).flatten().next()
    }
}
