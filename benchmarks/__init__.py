from hilum.settings import ask_for_huge_pages

ask_for_huge_pages()  # as the hilum command does, and for the peer too
