"""Trail cameras' files, from a folder or a listing to alerts. Start reading at cards.py."""
