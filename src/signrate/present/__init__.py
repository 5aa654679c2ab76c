"""Every sentence that a biologist reads, and the page that shows them."""
