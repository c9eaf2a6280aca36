# An image with Shoal in it, for `shoal launch --on kubernetes` and `--on tfjob`:
#
#     docker build -t shoal .
#
# A job's image starts FROM it and adds the program. See docs/launcher.md.

FROM debian:12-slim AS build
WORKDIR /source
COPY scripts/packages/debian.txt .
RUN apt-get update \
 && grep -v '^#' debian.txt | xargs apt-get install -y --no-install-recommends
COPY . .
RUN python3 -m venv /opt/shoal && /opt/shoal/bin/pip install --no-cache-dir .
# The Debian packages that hold the libraries which Shoal links.
RUN find /opt/shoal/lib/python3*/site-packages/shoal -name '*.so' -exec ldd {} + \
  | awk '$3 ~ "^(/usr)?/lib/" { sub("^/usr", "", $3); print "*" $3 }' | sort -u \
  | xargs dpkg-query --search | cut -d: -f1 | sort -u >/runtime-packages.txt

FROM debian:12-slim
COPY --from=build /runtime-packages.txt /tmp/
# oneDNN is loaded on first use, so ldd does not list it.
RUN apt-get update \
 && xargs apt-get install -y --no-install-recommends ca-certificates libdnnl2 python3 \
    </tmp/runtime-packages.txt \
 && rm -r /var/lib/apt/lists/* /tmp/runtime-packages.txt
COPY --from=build /opt/shoal /opt/shoal
ENV PATH=/opt/shoal/bin:$PATH
RUN useradd --create-home --uid 1000 shoal
USER 1000
WORKDIR /home/shoal
EXPOSE 2222
CMD ["shoal", "serve"]
