"""`dqn.Callback`, and the code that makes callbacks, calls them and follows what they change."""
