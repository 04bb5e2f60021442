<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-pcapng">
    <comment>Packet capture (pcapng)</comment>
    <glob pattern="*.pcapng"/>
  </mime-type>
  <mime-type type="application/x-netmon">
    <comment>Packet capture (Network Monitor)</comment>
    <magic>
      <match type="string" offset="0" value="GMBU"/>
      <match type="string" offset="0" value="RTSS"/>
    </magic>
  </mime-type>
  <mime-type type="application/x-commview">
    <comment>Packet capture (CommView)</comment>
    <glob pattern="*.ncf"/>
    <glob pattern="*.ncfx"/>
  </mime-type>
</mime-info>
