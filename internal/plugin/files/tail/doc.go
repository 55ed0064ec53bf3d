// Package tail follows files as they grow, move and are rotated. It is independent of any format.
//
// It distinguishes a file, which is an inode, from its content, which is a sequence of bytes that is written
// once and must be read once. Usually a file has one content for life. Truncating the file starts another, and
// a rotated copy continues the old one. Each content has a [Handler], which reads it from a [Reader].
//
// Everything happens sequentially inside [Follower.Poll], so a Handler needs no locks.
package tail
