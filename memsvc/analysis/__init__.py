"""Which context strategy suits a body of conversations, judged by replaying some."""
