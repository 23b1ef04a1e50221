# The page in web/ is served from here. With no auth, any page on a listed origin can do all that you can.
cors:
  origins: [http://localhost:5173]
