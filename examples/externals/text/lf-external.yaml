# A package of three plugins: slugify, word-count and text-file.
name: text
kind: plugin
module: "@lf/text"
