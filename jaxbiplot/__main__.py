from jaxbiplot.cli import program

program()
