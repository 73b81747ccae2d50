//! The chart, and the image as a release has it.

mod chart;
mod image;
