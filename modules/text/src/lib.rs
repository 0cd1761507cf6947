//! Text plugins: slugify and word-count.
