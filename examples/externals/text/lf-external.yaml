# A package of two plugins, slugify and word-count.
name: text
kind: plugin
module: "@lf/text"
