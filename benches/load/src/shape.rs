//! The shape of a workload, as measured from a server's answers.

use crate::{Op, Seen};

/// What each figure is, and its value in section 7 of TAO's paper.
const FIGURES: [(&str, f64); 12] = [
    ("Reads, % of requests", 99.8),
    ("Counts that are zero, %", 45.0),
    ("Counts of 512K or more, %", 1.0),
    ("Lookups that find an edge, %", 19.6),
    ("Ranges that are not empty, %", 31.0),
    ("Time ranges that are not empty, %", 1.9),
    ("Of those two, with one edge, %", 64.0),
    ("Queries with limit 1, %", 12.0),
    ("Other limits of 1,000 or more, %", 95.0),
    ("Edges without a payload, %", 39.5),
    ("Mean payload of the others, bytes", 97.8),
    ("Mean object, bytes", 673.0),
];

/// Running means of the figures that TAO's paper gives for its workload.
#[derive(Debug, Default)]
pub struct Shape([(f64, f64); FIGURES.len()]);

impl Shape {
    fn mean(&mut self, figure: usize, value: f64) {
        self.0[figure] = (self.0[figure].0 + value, self.0[figure].1 + 1.0);
    }

    fn share(&mut self, figure: usize, holds: bool) {
        self.mean(figure, if holds { 100.0 } else { 0.0 });
    }

    /// Takes a request, and its answer if it is a read.
    pub fn note(&mut self, op: Op, seen: Option<&Seen>) {
        self.share(0, seen.is_some());
        match (op, seen) {
            (_, Some(&Seen::Count(count))) => {
                self.share(1, count == 0);
                self.share(2, count >= 512 << 10);
            }
            (Op::Get(..), Some(Seen::Edges(edges))) => self.share(3, !edges.is_empty()),
            (Op::Range(_, limit) | Op::Since(_, _, limit), Some(Seen::Edges(edges))) => {
                self.share(if let Op::Range(..) = op { 4 } else { 5 }, !edges.is_empty());
                if !edges.is_empty() {
                    self.share(6, edges.len() == 1);
                }
                self.share(7, limit == 1);
                if limit > 1 {
                    self.share(8, limit >= 1000);
                }
                for edge in edges {
                    self.share(9, edge.bytes == 0);
                    if edge.bytes > 0 {
                        self.mean(10, edge.bytes as f64);
                    }
                }
            }
            (_, Some(&Seen::Object(Some(bytes)))) => self.mean(11, bytes as f64),
            _ => {}
        }
    }

    /// Each figure's name, its measured value, and the paper's.
    pub fn figures(&self) -> impl Iterator<Item = (&'static str, f64, f64)> {
        let means = self.0.iter().map(|(sum, count)| sum / count.max(1.0));
        FIGURES.into_iter().zip(means).map(|((name, paper), mean)| (name, mean, paper))
    }
}
