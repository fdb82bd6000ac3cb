"""Short programs that use p2pdml. The tests run each of them."""
