"""What a fit returns, and its file format."""
